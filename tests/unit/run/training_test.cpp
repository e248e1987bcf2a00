// Runs the library in this process, on a tiny T5.
#include "trainer/run/training.h"

#include <csignal>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/unit/config/command.h"
#include "trainer/io/folder.h"
#include "trainer/run/saving/stop_conditions.h"

namespace strain::test {
namespace {

struct TinyRun : ScratchDir {
  TinyRun() { run_ok({python(), source_dir() / "tests/gpu/tiny_t5.py", path()}); }

  PreparedRun prepare(const std::string& more) const {
    const std::string flags = fmt::format(
        "train --task summarization --use_cpu --config_name {0} --tokenizer_name {0} --train_file "
        "{0}/records.jsonl "
        "--data_cache_dir {0}/cache --output_dir {0}/out --max_source_length 16 "
        "--per_device_train_batch_size 2 {1}",
        path().string(), more);
    return prepare_run(*job, std::get<TrainFlags>(parse(flags)));
  }

  RunEnd train(const std::string& more) const {
    PreparedRun run = prepare(more);
    return train_model(run);
  }

  std::unique_ptr<Job> job = single_rank_job();
};

TEST_CASE_METHOD(TinyRun,
                 "a run is prepared without a trace, finishes, is extended, and stops for a signal") {
  CHECK(prepare("--max_steps 2").start.total_steps == 2);
  CHECK(names_in(*this / "out").empty());

  CHECK(train("--max_steps 2") == RunEnd::kFinished);
  CHECK(prepare("--max_steps 2").is_finished);

  save_and_stop_on(SIGUSR1);
  std::raise(SIGUSR1);
  CHECK(train("--max_steps 9") == RunEnd::kStopped);
  const PreparedRun resumed = prepare("--max_steps 9");
  CHECK_FALSE(resumed.is_finished);
  CHECK(resumed.start.totals.steps == 3);
  CHECK(resumed.start.totals.records == 6);
}

// The signal stays raised, so each job saves and stops after one step, before that step is evaluated.
TEST_CASE_METHOD(TinyRun,
                 "a run that is requeued after every step stops as early and ends on the same model") {
  const std::string flags = fmt::format(
      "--max_steps 9 --learning_rate 0.003 --validation_file {} --max_eval_samples 2 --eval_strategy steps "
      "--eval_steps 1 "
      "--load_best_model_at_end --greater_is_better --early_stopping_patience 3 --save_total_limit 1",
      *this / "records.jsonl");
  REQUIRE(train(flags + " --output_dir " + *this / "whole") == RunEnd::kFinished);
  REQUIRE(checkpoint_steps(*this / "whole") == std::vector<int64_t>{4, 1});

  save_and_stop_on(SIGUSR1);
  std::raise(SIGUSR1);
  for (int step = 1; step <= 4; ++step) REQUIRE(train(flags) == RunEnd::kStopped);
  CHECK_FALSE(prepare(flags).is_finished);
  CHECK(train(flags) == RunEnd::kFinished);
  CHECK(prepare(flags).is_finished);
  CHECK(checkpoint_steps(*this / "out") == std::vector<int64_t>{4, 1});
  CHECK(contents(*this / "out/eval.jsonl") == contents(*this / "whole/eval.jsonl"));
  CHECK((contents(*this / "out/model.safetensors") == contents(*this / "whole/model.safetensors")));
}

}  // namespace
}  // namespace strain::test
