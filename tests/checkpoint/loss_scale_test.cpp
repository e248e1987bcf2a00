// Tests fp16's loss scale on several ranks, and across a resume.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tests/checkpoint/runs.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

Command fp16_with(const Runs& runs, const std::string& key, double value) {
  return {"--deepspeed",
          runs.write("fp16.json", fmt::format(R"({{"fp16": {{"enabled": true, "{}": {}}}}})", key, value))};
}

nlohmann::json last_step(const Runs& runs, const std::string& output) {
  return nlohmann::json::parse(runs.metrics(output).back().exact);
}

// At these scales much of the gradient underflows, so its norm reveals how large the activations' gradients
// were.
TEST_CASE("in fp16 each rank scales its own mean loss, as DeepSpeed does") {
  const Runs runs;
  const auto first_step = [&](int ranks, double scale) {
    const std::string output = fmt::format("{}-{}", ranks, scale);
    runs.train_ok(ranks, output,
                  fp16_with(runs, "loss_scale", scale) +
                      Command{"--max_steps=1", fmt::format("--per_device_train_batch_size={}", 6 / ranks)});
    return last_step(runs, output);
  };
  constexpr double kScale = 0x1p-18;
  const nlohmann::json on_three = first_step(3, kScale), same = first_step(1, kScale),
                       thrice = first_step(1, 3 * kScale);
  CAPTURE(on_three.dump(), same.dump(), thrice.dump());
  CHECK(on_three["loss_scale"] == kScale);
  CHECK(on_three["loss"].get<double>() == Approx(same["loss"].get<double>()).epsilon(1e-3));
  const auto gap = [&](const nlohmann::json& other) {
    return std::abs(on_three["grad_norm"].get<double>() - other["grad_norm"].get<double>());
  };
  CHECK(3 * gap(thrice) < gap(same));
}

TEST_CASE("a resume converts the stored loss scale to its number of ranks") {
  const Runs runs;
  const Command flags = fp16_with(runs, "initial_scale_power", 8) + Command{"--save_steps=1"};
  const auto scale_of_step = [&](int step, int ranks) {
    runs.train_ok(ranks, "out",
                  flags + Command{fmt::format("--max_steps={}", step), "--lr_scheduler_type=constant"});
    CHECK(last_step(runs, "out")["skipped"] == false);
    return last_step(runs, "out")["loss_scale"].get<double>();
  };
  CHECK(scale_of_step(1, 2) == 256);
  CHECK(scale_of_step(2, 1) == 512);
  CHECK(scale_of_step(3, 2) == 256);
  CHECK(scale_of_step(4, 2) == 256);
}

}  // namespace
}  // namespace strain::test
