// Tests the best checkpoint and early stopping, on a tiny model that overfits within a few steps.
#include <fmt/core.h>

#include <set>

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"
#include "tests/support/json_lines.h"
#include "trainer/formats/tensor_reader.h"

namespace strain::test {
namespace {

using nlohmann::json;
using CheckpointSteps = std::set<int64_t>;

struct OverfittingRun : TinyModel {
  OverfittingRun() : TinyModel("llama") {
    write("train.jsonl", R"({"text": "ba de fi go ku la me"} {"text": "ba de fi no pu ra se"})");
    write("held-out.jsonl", R"({"text": "ba de fi go ti ma bo"} {"text": "ba de ko lu"})");
  }

  Command arguments(int ranks, const std::string& output, const Command& flags) const {
    return Command{"train",
                   "--config_name=" + *this / "",
                   "--tokenizer_name=" + *this / "",
                   "--train_file=" + *this / "train.jsonl",
                   "--validation_file=" + *this / "held-out.jsonl",
                   "--output_dir=" + *this / output,
                   fmt::format("--per_device_train_batch_size={}", 6 / ranks),
                   "--learning_rate=0.002",
                   "--lr_scheduler_type=constant",
                   "--max_steps=30",
                   "--eval_strategy=steps",
                   "--eval_steps=1"} +
           task() + flags;
  }

  Outcome overfit(const Place& place, const std::string& output, const Command& flags) const {
    return run_ok(place, arguments(place.ranks, output, flags));
  }

  std::vector<json> evaluations(const std::string& output) const {
    return parse_json_lines(contents(*this / (output + "/eval.jsonl")));
  }

  json best_evaluation(const std::string& output) const {
    return std::ranges::min(evaluations(output), {},
                            [](const json& each) { return each["loss"].get<double>(); });
  }

  CheckpointSteps checkpoints(const std::string& output) const {
    CheckpointSteps steps;
    for (const auto& entry : std::filesystem::directory_iterator(*this / output)) {
      if (const std::string name = entry.path().filename(); name.starts_with("checkpoint-"))
        steps.insert(std::stoll(name.substr(11)));
    }
    return steps;
  }

  std::vector<float> weights(const std::string& folder) const {
    const TensorReader reader(*this / folder);
    std::vector<float> all;
    for (const auto& [name, shape] : reader.shapes()) {
      const int64_t numel = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
      all.resize(all.size() + numel);
      reader.read(name, 0, std::span(all).last(numel));
    }
    return all;
  }

  // The run must have had a patience of 3 and a limit of 1.
  void check_ended_on_best(const std::string& output) const {
    const json best = best_evaluation(output);
    const int64_t step = best["step"];
    REQUIRE(step > 1);
    CHECK(std::ssize(evaluations(output)) == step + 3);
    CHECK(checkpoints(output) == CheckpointSteps{step, step + 3});
    CHECK((weights(output) == weights(fmt::format("{}/checkpoint-{}", output, step))));
    CHECK((weights(output) != weights(fmt::format("{}/checkpoint-{}", output, step + 3))));
    CHECK(json::parse(contents(*this / (output + "/eval_results.json")))["eval_loss"] == best["loss"]);
  }

  const Command patient{"--load_best_model_at_end", "--early_stopping_patience=3", "--save_total_limit=1"};
};

TEST_CASE_METHOD(OverfittingRun, "a run stops early and ends on its best checkpoint, which pruning spares") {
  const Outcome first = overfit(on_cpu(), "out", patient);
  CHECK_THAT(first.out, has("3 evaluations in a row did not improve on the lowest loss"));
  check_ended_on_best("out");
  CHECK_THAT(overfit(on_cpu(), "out", patient).out, has("has already finished"));

  const Command more_patient = patient + Command{"--early_stopping_patience=4"};
  CHECK_THAT(run(on_cpu(), arguments(1, "out", more_patient)).err, has("early_stopping_patience was 3"));
  overfit(on_cpu(), "out", more_patient + Command{"--accept_changes"});
  CHECK(std::ssize(evaluations("out")) == best_evaluation("out")["step"].get<int64_t>() + 4);
}

TEST_CASE_METHOD(OverfittingRun,
                 "the best checkpoint and the patience survive a resume on other ranks and on GPUs") {
  overfit(on_cpu(), "whole", patient);
  const int64_t best = best_evaluation("whole")["step"];
  overfit(on_cpu(), "parts", patient + Command{fmt::format("--max_steps={}", best + 1)});
  const Place place = GENERATE(on_cpu(3), on_gpu(2));
  run_ok(place, arguments(1, "parts", patient + zero(3, "nvme", "cpu")));
  CHECK(best_evaluation("parts")["step"] == best);
  check_ended_on_best("parts");
}

TEST_CASE_METHOD(OverfittingRun,
                 "a metric alone spares the best checkpoint, saves no others and ends on the last") {
  overfit(on_cpu(), "out",
          {"--metric_for_best_model=eval_perplexity", "--max_steps=12", "--save_steps=1",
           "--save_total_limit=3"});
  const int64_t best = best_evaluation("out")["step"];
  CHECK(checkpoints("out") == CheckpointSteps{best, 11, 12});
  CHECK((weights("out") == weights("out/checkpoint-12")));

  overfit(on_cpu(), "unsaved", {"--early_stopping_patience=2"});
  CHECK(checkpoints("unsaved") == CheckpointSteps{best + 2});
}

TEST_CASE_METHOD(OverfittingRun,
                 "a metric that the task lacks is refused before an earlier run is replaced") {
  overfit(on_cpu(), "out", {"--max_steps=1"});
  const Outcome refused =
      run(on_cpu(2), arguments(2, "out", {"--metric_for_best_model=bleu", "--overwrite_output_dir"}));
  CHECK(refused.status == 1);
  CHECK(occurrences(refused.err, "no such metric. Choose loss, perplexity or accuracy.") == 1);
  CHECK(checkpoints("out") == CheckpointSteps{1});
}

TEST_CASE_METHOD(OverfittingRun,
                 "a best checkpoint that is damaged is not published, and one that is gone is reported") {
  overfit(on_cpu(), "out", {"--load_best_model_at_end", "--max_steps=12"});
  const std::string best = fmt::format("out/checkpoint-{}", best_evaluation("out")["step"].get<int64_t>());
  const std::vector<float> published = weights("out");
  write(best + "/config.json", "{}");
  const Command longer{"--load_best_model_at_end", "--max_steps=13"};
  CHECK_THAT(run(on_cpu(), arguments(1, "out", longer)).err, has("the best checkpoint, is damaged"));
  CHECK((weights("out") == published));

  std::filesystem::remove_all(*this / best);
  CHECK_THAT(overfit(on_cpu(), "out", longer).err, has("is not in the output folder"));
  CHECK((weights("out") == weights("out/checkpoint-13")));
}

}  // namespace
}  // namespace strain::test
