// strain's training curves against those of DeepSpeed, on two ranks with dropout off.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/oracle/training.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

using nlohmann::json;

constexpr size_t kFirstSteps = 3;
constexpr double kFp32Tolerance = 1e-4;

// Clipping, decay and the schedule all act within the 20 steps.
json configuration(double learning_rate) {
  json config = json::parse(R"({
    "train_micro_batch_size_per_gpu": 3,
    "gradient_clipping": 1.0,
    "zero_optimization": {"stage": 2},
    "optimizer": {"type": "AdamW", "params": {"betas": [0.9, 0.95], "weight_decay": 0.1}},
    "scheduler": {"type": "WarmupLR", "params": {"warmup_num_steps": 5}}})");
  config["optimizer"]["params"]["lr"] = learning_rate;
  config["scheduler"]["params"]["warmup_min_lr"] = learning_rate / 10;
  config["scheduler"]["params"]["warmup_max_lr"] = learning_rate;
  return config;
}

json in_bf16_with_offload(json config) {
  config["bf16"]["enabled"] = true;
  config["zero_optimization"]["offload_optimizer"]["device"] = "cpu";
  return config;
}

// For a step that overflows, strain logs no norm, and DeepSpeed one of zero.
std::string gradient_fate(const std::string& output) {
  const json norm = json::parse(contents(output + "/metrics.jsonl")).at("grad_norm");
  return norm.is_number() && norm > 0 ? "finite " : "overflow ";
}

// DeepSpeed's curve, and how far rounding alone moves it.
struct Oracle {
  Curve curve;
  Distance spread;
};

class Comparison {
 public:
  Comparison(const ScratchDir& scratch, const Command& model, size_t steps = 20)
      : scratch_(scratch), steps_(steps) {
    // 57 records: the tenth step of each epoch has three where the others have six.
    flags_ = model + Command{"--train_file", scratch.write("train.jsonl", records(57)),
                             "--source_prefix=summarize: ", "--max_source_length=32",
                             "--max_steps=" + std::to_string(steps)};
  }

  size_t steps() const { return steps_; }

  Curve run_strain(const json& config) {
    const Command flags = next_run(config);
    run_ok(mpirun(2) + strain_train() + flags);
    return read_curve(flags.back());
  }

  // For each configuration, what became of the one step's gradient: in strain, and in DeepSpeed.
  std::pair<std::string, std::string> gradient_fates(const std::vector<json>& configs) {
    std::string ours, theirs;
    std::vector<Command> runs;
    for (const json& config : configs) {
      const Command flags = next_run(config);
      run(mpirun(2) + strain_train() + flags);  // it fails if its only step is skipped
      ours += gradient_fate(flags.back());
      // T5's own loss is an fp16 number, whose gradient overflows at a scale of 65536 whatever the model
      // does.
      runs.push_back(Command{"--torch_adam", "--fp64_loss"} + next_run(config));
    }
    launch_deepspeed(runs);
    for (const Command& flags : runs) theirs += gradient_fate(flags.back());
    return {ours, theirs};
  }

  // The spread is taken over runs that exact arithmetic would make equal: the same batches dealt to the ranks
  // in other ways, and the same run with its softmax in fp64. Over T5's vocabulary, torch's softmax in fp32
  // is low by 1e-6 however the batch is dealt.
  Oracle run_deepspeed(const json& config, const Command& options) {
    std::vector<Command> runs{options + next_run(config)};
    for (const char* seed : {"1", "2"})
      runs.push_back(options + Command{"--split_seed", seed} + next_run(config));
    runs.push_back(options + Command{"--fp64_loss"} + next_run(config));
    launch_deepspeed(runs);

    Oracle oracle{.curve = read_curve(runs[0].back())};
    for (const Command& flags : runs) {
      const Distance apart = distance(read_curve(flags.back()), oracle.curve);
      oracle.spread.loss = std::max(oracle.spread.loss, apart.loss);
      oracle.spread.grad_norm = std::max(oracle.spread.grad_norm, apart.grad_norm);
    }
    return oracle;
  }

 private:
  static void launch_deepspeed(const std::vector<Command>& runs) {
    run_ok(mpirun(2) + Command{python(), source_dir() / "tests/oracle/deepspeed_runs.py", json(runs).dump()},
           {.environment = {{"OMP_NUM_THREADS", "1"}}, .deadline = std::chrono::minutes(25)});
  }

  // The last flag is a new output folder.
  Command next_run(const json& config) {
    const std::string name = "run" + std::to_string(++run_count_);
    return flags_ + Command{"--deepspeed", scratch_.write(name + ".json", config.dump()), "--output_dir",
                            scratch_ / name};
  }

  const ScratchDir& scratch_;
  size_t steps_;
  Command flags_;
  int run_count_ = 0;
};

// Within twice the spread; but no step need be closer than the first ones in fp32.
bool follows(const Curve& curve, const Oracle& oracle) {
  const Distance apart = distance(curve, oracle.curve);
  std::printf("loss is %.1e from DeepSpeed's (its spread: %.1e), the gradient norm %.1e (%.1e)\n", apart.loss,
              oracle.spread.loss, apart.grad_norm, oracle.spread.grad_norm);
  return apart.loss <= std::max(2 * oracle.spread.loss, kFp32Tolerance) &&
         apart.grad_norm <= std::max(2 * oracle.spread.grad_norm, kFp32Tolerance);
}

void check_against_deepspeed(Comparison comparison, json config, double wrong_beta2,
                             const Command& peer_options) {
  const Curve curve = comparison.run_strain(config);
  const Oracle oracle = comparison.run_deepspeed(config, peer_options);
  REQUIRE(curve.size() == comparison.steps());
  REQUIRE(oracle.curve.size() == comparison.steps());
  for (size_t i = 0; i < comparison.steps(); ++i) {
    CAPTURE(i);
    CHECK(curve[i].step == oracle.curve[i].step);
    CHECK(curve[i].tokens == oracle.curve[i].tokens);
    CHECK(curve[i].epoch == Approx(oracle.curve[i].epoch));
    CHECK(curve[i].learning_rate == Approx(oracle.curve[i].learning_rate));
  }
  if (!config.contains("bf16")) {
    const Distance at_first = distance(curve, oracle.curve, kFirstSteps);
    CHECK(at_first.loss <= kFp32Tolerance);
    CHECK(at_first.grad_norm <= kFp32Tolerance);
  }
  CHECK(follows(curve, oracle));

  config["optimizer"]["params"]["betas"][1] = wrong_beta2;
  CHECK_FALSE(follows(comparison.run_strain(config), oracle));
}

// DeepSpeed's engine with torch's AdamW, since its own takes minutes to compile.
void check_small_t5(const json& config, double wrong_beta2, size_t steps = 20) {
  const ScratchDir scratch;
  check_against_deepspeed({scratch, {"--model_name_or_path", make_small_t5(scratch, 0)}, steps}, config,
                          wrong_beta2, {"--torch_adam"});
}

void check_t5_small(const json& config, double wrong_beta2) {
  const ScratchDir scratch;
  scratch.write("shape/config.json", R"({"model_type": "t5", "vocab_size": 32128, "d_model": 512, "d_kv": 64,
      "d_ff": 2048, "num_layers": 6, "num_heads": 8, "decoder_start_token_id": 0, "dropout_rate": 0.0})");
  check_against_deepspeed({scratch, {"--model_name_or_path", kT5Small, "--config_name", scratch / "shape"}},
                          config, wrong_beta2, {});
}

TEST_CASE("a small T5 follows DeepSpeed in fp32, and not with a wrong beta2") {
  check_small_t5(configuration(1e-2), 0.96);
}

TEST_CASE("a small T5 follows DeepSpeed in bf16 with offload, and not with a wrong beta2") {
  check_small_t5(in_bf16_with_offload(configuration(1e-2)), 0.5);
}

TEST_CASE("an fp16 gradient overflows at the same loss scale as in DeepSpeed", "[full]") {
  const ScratchDir scratch;
  std::vector<json> configs;
  for (const double power : {17.0, 17.25, 17.5, 17.75, 18.0, 18.25, 18.5}) {
    json& config = configs.emplace_back(configuration(1e-2));
    config["fp16"] = {{"enabled", true}, {"loss_scale", std::exp2(power)}};
  }
  const auto [ours, theirs] =
      Comparison(scratch, {"--model_name_or_path", make_small_t5(scratch, 0)}, 1).gradient_fates(configs);
  CHECK_THAT(theirs, has("finite overflow"));
  CHECK(ours == theirs);
}

TEST_CASE("a small T5 follows DeepSpeed for 100 steps at stages 1 to 3", "[full]") {
  json config = configuration(3e-3);
  config["zero_optimization"]["stage"] = GENERATE(1, 2, 3);
  check_small_t5(config, 0.96, 100);
}

TEST_CASE("t5-small follows DeepSpeed in fp32, and not with a wrong beta2", "[full]") {
  check_t5_small(configuration(3e-4), 0.999);
}

TEST_CASE("t5-small follows DeepSpeed in bf16 with offload, and not with a wrong beta2", "[full]") {
  check_t5_small(in_bf16_with_offload(configuration(3e-4)), 0.5);
}

TEST_CASE("a published T5 run's configuration trains t5-small unchanged") {
  const ScratchDir scratch;
  run_ok(mpirun(2) + strain_train() +
         Command{"--deepspeed", source_dir() / "sbatch/run-a.ds.json", "--model_name_or_path", kT5Small,
                 "--train_file", scratch.write("train.jsonl", records(4)), "--num_train_epochs=8",
                 "--output_dir", scratch / "out"});
  const Curve curve = read_curve(scratch / "out");
  REQUIRE(curve.size() == 8);  // two records a rank make a step an epoch
  CHECK(curve[0].learning_rate == 0);
  for (size_t i = 1; i < curve.size(); ++i) {
    CHECK(curve[i].learning_rate == Approx(1e-3 * std::log(static_cast<double>(i)) / std::log(1000)));
  }
  CHECK(curve.back().loss < curve.front().loss);
}

}  // namespace
}  // namespace strain::test
