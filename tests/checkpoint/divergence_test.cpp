// A run that has failed must say so, publish no model, and lose no good checkpoint.
#include <cmath>
#include <csignal>
#include <nlohmann/json.hpp>

#include "tests/checkpoint/runs.h"
#include "tests/support/catch.h"
#include "trainer/checkpoint/catalog.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// One update at this learning rate leaves weights that are finite, but whose products overflow.
const Command kDiverging{"--learning_rate=1e30", "--warmup_steps=0", "--weight_decay=0",
                         "--lr_scheduler_type=constant"};

std::string failure_of(const Runs& runs, int ranks, const std::string& output, const Command& flags) {
  const Outcome outcome = runs.train(ranks, output, flags);
  INFO(outcome.out << outcome.err);
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, !has("the model is in"));
  CHECK_FALSE(fs::exists(runs / (output + "/train_results.json")));
  REQUIRE(errors(outcome).size() == 1);
  return errors(outcome)[0];
}

Outcome evaluate(const Runs& runs, const std::string& model) {
  return run({build_dir() / "bin/strain", "evaluate", "--use_cpu", "--json", "--task=summarization",
              "--predict_with_generate=false", "--data_cache_dir", runs / "cache", "--validation_file",
              runs.train_file, "--model_name_or_path", runs / model});
}

// Overwrites the file's last `count` values, which are fp32.
void set_last_weights(const Runs& runs, const std::string& file, float value, size_t count) {
  std::string bytes = contents(runs / file);
  for (size_t i = 1; i <= count; ++i)
    std::memcpy(&bytes[bytes.size() - i * sizeof value], &value, sizeof value);
  runs.write(file, bytes);
}

TEST_CASE("a run that diverges fails with no model and no checkpoint, also in its very last update") {
  const Runs runs;
  const auto [ranks, steps] = GENERATE(table<int, int>({{1, 1}, {2, 8}, {1, 30}}));
  CHECK_THAT(failure_of(runs, ranks, "out",
                        kDiverging + Command{"--save_steps=1", fmt::format("--max_steps={}", steps)}),
             has("the run has diverged") && has(fmt::format("{} of them skipped", std::min(steps - 1, 10))));
  CHECK_FALSE(fs::exists(runs / "out/model.safetensors"));
  CHECK(runs.checkpoints("out").empty());
}

TEST_CASE("diverged weights replace neither the last good checkpoint nor the model") {
  const Runs runs;
  const Command one{"--save_total_limit=1", "--save_steps=1", "--accept_changes"};
  runs.train_ok(1, "out", one + Command{"--max_steps=4"});
  const auto good = runs.files("out", "model.safetensors");
  for (const char* steps : {"--max_steps=5", "--max_steps=8"}) {
    CHECK_THAT(failure_of(runs, 1, "out", one + kDiverging + Command{steps}),
               has("resumes from " + runs / "out/checkpoint-4") && has("is an earlier one"));
    CHECK(runs.checkpoints("out") == std::vector<int64_t>{4});
    CHECK(runs.files("out", "model.safetensors") == good);
  }
  // The signal makes the run save the diverged weights before any step has shown that they have diverged.
  const Fault early{.call = "rename", .text = ".strain-unfinished", .action = std::to_string(SIGUSR1)};
  REQUIRE(runs.train(1, "out", one + kDiverging, runs.with(early)).status == kStopped);
  CHECK_THAT(failure_of(runs, 1, "out", one + kDiverging), has("an earlier checkpoint"));
  CHECK(runs.checkpoints("out") == std::vector<int64_t>{4, 5});

  runs.train_ok(1, "out", one + Command{"--resume_from_checkpoint", runs / "out/checkpoint-4"});
  CHECK(runs.checkpoints("out") == std::vector<int64_t>{12});
}

TEST_CASE("a run that ends in skipped steps fails, and keeps its last good weights under another name") {
  const Runs runs;
  const Command stuck{"--accept_changes", "--deepspeed",
                      runs.write("stuck.json", R"({"fp16": {"enabled": true, "loss_scale": 1e30}})")};
  CHECK_THAT(failure_of(runs, 1, "never", stuck + Command{"--max_steps=3"}),
             has("being skipped, 3 in a row"));
  CHECK(runs.files("never", "model.safetensors").empty());

  runs.train_ok(1, "out", {"--max_steps=4"});
  CHECK_THAT(failure_of(runs, 1, "out", stuck + Command{"--max_steps=6"}),
             has("2 in a row") && has("out/unfinished-model"));
  CHECK(runs.files("out/unfinished-model", ".safetensors").at("model.safetensors") ==
        runs.files("out", ".safetensors").at("model.safetensors"));
  CHECK(runs.checkpoints("out") == std::vector<int64_t>{4});
}

TEST_CASE(
    "fp16's search for a loss scale is not a failure, even in the last step, and the summary counts it") {
  const Runs runs;
  const Command search{
      "--lr_scheduler_type=constant", "--warmup_steps=0", "--deepspeed",
      runs.write("ds.json",
                 R"({"fp16": {"enabled": true, "initial_scale_power": 10, "loss_scale_window": 1}})")};
  runs.train(1, "long", search + Command{"--max_steps=30"});
  const std::vector<Line> lines = runs.metrics("long");
  const auto skipped = std::ranges::find_if(
      lines, [](const Line& line) { return json::parse(line.exact)["skipped"] == true; });
  REQUIRE(skipped != lines.end());
  CHECK_THAT(runs.train_ok(1, "out", search + Command{fmt::format("--max_steps={}", skipped->step)}).out,
             has(fmt::format("skipped 1 of the {} steps", skipped->step)));
  CHECK(json::parse(contents(runs / "out/train_results.json"))["skipped_steps"] == 1);
}

TEST_CASE(
    "non-finite weights fail a run before it starts, and they or a non-finite loss fail an evaluation") {
  const Runs runs;
  runs.train_ok(1, "model", {"--max_steps=1", "--save_strategy=no"});
  CHECK(evaluate(runs, "model").status == 0);
  set_last_weights(runs, "model/model.safetensors", NAN, 1);
  CHECK_THAT(failure_of(runs, 2, "out", {"--model_name_or_path", runs / "model", "--fp16", "--zero_stage=3"}),
             has("model.safetensors: the tensor") && has("not finite"));
  const Outcome with_nan = evaluate(runs, "model");
  CHECK((with_nan.status == 1 && with_nan.out.empty()));
  CHECK_THAT(with_nan.err, has("has values that are not finite"));

  set_last_weights(runs, "model/model.safetensors", 3e38F, 20000);
  const Outcome overflowing = evaluate(runs, "model");
  CHECK((overflowing.status == 1 && overflowing.out.empty()));
  CHECK_THAT(overflowing.err, has("loss is not finite"));
}

TEST_CASE("the summary says when the held-out loss has ended worse than it began, also after a resume") {
  const Runs runs;
  const Command held_out{"--validation_file", runs.train_file, runs.train_file};
  const auto worse = has("the held-out loss ended worse than it began");
  CHECK_THAT(runs.train_ok(1, "better", held_out).out, !has("worse"));
  const Command harmful = held_out + Command{"--learning_rate=30"};
  CHECK_THAT(runs.train_ok(1, "asked", harmful + Command{"--eval_on_start"}).out, worse && !has("both on"));
  REQUIRE(runs.train(1, "out", harmful, runs.with(signal_at_step(2, SIGUSR1))).status == kStopped);
  CHECK_THAT(runs.train_ok(1, "out", harmful).out,
             worse && has("before training (both measured on 32 of the held-out examples)"));
}

TEST_CASE("every step that is printed is in metrics.jsonl") {
  const Runs runs;
  const Outcome outcome = runs.train_ok(1, "out", {"--logging_steps=500"});
  const std::vector<Line> lines = runs.metrics("out");
  REQUIRE(std::ssize(lines) == occurrences(outcome.out, "/12  epoch"));
  CHECK((lines.front().step == 1 && lines.back().step == 12));
}

}  // namespace
}  // namespace strain::test
