// Compares strain's training with DeepSpeed's, on two ranks and without dropout.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/oracle/training.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

using nlohmann::json;

// In fp32 the two trainers differ only in the order of their sums. Training amplifies that difference with
// every step, so the fixed tolerance applies only to the first few.
constexpr size_t kFirstSteps = 3;
constexpr double kFp32Tolerance = 1e-4;

// Gradient clipping, weight decay and the warm-up all have an effect within the first steps.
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

json with_beta2(json config, double beta2) {
  config["optimizer"]["params"]["betas"][1] = beta2;
  return config;
}

// For a step that overflows, strain logs no gradient norm, and DeepSpeed logs a norm of zero.
std::string finite_or_overflow(const std::string& output) {
  const json norm = json::parse(contents(output + "/metrics.jsonl")).at("grad_norm");
  return norm.is_number() && norm > 0 ? "finite " : "overflow ";
}

// DeepSpeed's curve, and how far that curve moves when only the rounding changes.
struct Oracle {
  Curve curve;
  Distance spread;
};

// The relative errors of a bf16 run against the same steps in fp32, as bf16_errors.py measures them.
struct Bf16Errors {
  double loss = 0;
  double grad_norm = 0;
  double update = 0;       // of the change in the master weights, as a vector
  double update_norm = 0;  // of that vector's length
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bf16Errors, loss, grad_norm, update, update_norm)

// Runs strain and DeepSpeed on the same model and records.
class Comparison {
 public:
  Comparison(const ScratchDir& scratch, const Command& model, size_t steps = 20)
      : scratch_(scratch), steps_(steps) {
    // With 57 records in batches of six, each epoch ends with a short batch of three.
    flags_ = model + Command{"--train_file", scratch.write("train.jsonl", records(57)),
                             "--source_prefix=summarize: ", "--max_source_length=32",
                             "--max_steps=" + std::to_string(steps)};
  }

  size_t steps() const { return steps_; }

  Curve run_strain(const json& config) { return read_curve(strain_output(config)); }

  // Returns DeepSpeed's curve for each configuration. All of them run in one pair of processes.
  std::vector<Curve> run_deepspeed(const std::vector<json>& configs, const Command& options) {
    std::vector<Command> runs;
    runs.reserve(configs.size());
    for (const json& config : configs) runs.push_back(options + next_run(config));
    return deepspeed_curves(runs);
  }

  // Returns one word for each configuration, which says whether the only step overflowed. The first string is
  // strain's, and the second is DeepSpeed's.
  std::pair<std::string, std::string> overflows(const std::vector<json>& configs) {
    std::string ours, theirs;
    std::vector<Command> runs;
    for (const json& config : configs) {
      const Command flags = next_run(config);
      run(mpirun(2) + strain_train() + flags);  // The run fails if its only step is skipped.
      ours += finite_or_overflow(flags.back());
      // transformers gives T5's loss in fp16, so its gradient would overflow at a scale of 65536 whatever the
      // model does.
      runs.push_back(Command{"--torch_adam", "--fp64_loss"} + next_run(config));
    }
    run_script("deepspeed_runs.py", {json(runs).dump()});
    for (const Command& flags : runs) theirs += finite_or_overflow(flags.back());
    return {ours, theirs};
  }

  // The spread is measured over runs that would be equal in exact arithmetic. Two of them divide the same
  // batches among the ranks in other ways. The third takes its softmax in fp64, because over T5's vocabulary
  // torch's fp32 softmax is 1e-6 too low, however the batch is divided.
  Oracle make_oracle(const json& config, const Command& options) {
    std::vector<Command> runs{options + next_run(config)};
    for (const char* seed : {"1", "2"})
      runs.push_back(options + Command{"--split_seed", seed} + next_run(config));
    runs.push_back(options + Command{"--fp64_loss"} + next_run(config));
    const std::vector<Curve> curves = deepspeed_curves(runs);

    Oracle oracle{.curve = curves[0]};
    for (const Curve& curve : curves) {
      const Distance apart = distance(curve, oracle.curve);
      oracle.spread.loss = std::max(oracle.spread.loss, apart.loss);
      oracle.spread.grad_norm = std::max(oracle.spread.grad_norm, apart.grad_norm);
    }
    return oracle;
  }

  // Returns the errors of DeepSpeed with `config`, followed by those of strain with each of `strain_configs`.
  // All are measured against fp32 steps with `config`.
  std::vector<Bf16Errors> bf16_errors(const json& config, const std::vector<json>& strain_configs) {
    const std::string result = scratch_ / "errors.json";
    Command arguments{json(Command{"--fp64_loss"} + next_run(config)).dump(), result};
    for (const json& each : strain_configs) arguments.push_back(strain_output(each));
    run_script("bf16_errors.py", arguments);
    return json::parse(contents(result));
  }

 private:
  static void run_script(const std::string& name, const Command& arguments) {
    run_ok(mpirun(2) + Command{python(), source_dir() / "tests/oracle" / name} + arguments,
           {.environment = {{"OMP_NUM_THREADS", "1"}}, .deadline = std::chrono::minutes(25)});
  }

  static std::vector<Curve> deepspeed_curves(const std::vector<Command>& runs) {
    run_script("deepspeed_runs.py", {json(runs).dump()});
    std::vector<Curve> curves;
    curves.reserve(runs.size());
    for (const Command& flags : runs) curves.push_back(read_curve(flags.back()));
    return curves;
  }

  // Trains with strain, and returns the output folder.
  std::string strain_output(const json& config) {
    const Command flags = next_run(config);
    run_ok(mpirun(2) + strain_train() + flags);
    return flags.back();
  }

  // Returns the flags for one more run. The last word is its output folder, which is new.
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

// Returns whether the curve is within twice the oracle's spread, or within the fp32 tolerance if that is
// wider.
bool follows(const Curve& curve, const Oracle& oracle) {
  const Distance apart = distance(curve, oracle.curve);
  std::printf("loss is %.1e from DeepSpeed's (its spread: %.1e), the gradient norm %.1e (%.1e)\n", apart.loss,
              oracle.spread.loss, apart.grad_norm, oracle.spread.grad_norm);
  return apart.loss <= std::max(2 * oracle.spread.loss, kFp32Tolerance) &&
         apart.grad_norm <= std::max(2 * oracle.spread.grad_norm, kFp32Tolerance);
}

void check_same_batches_and_rates(const Curve& curve, const Curve& expected, size_t steps) {
  REQUIRE(curve.size() == steps);
  REQUIRE(expected.size() == steps);
  for (size_t i = 0; i < steps; ++i) {
    CAPTURE(i);
    CHECK(curve[i].step == expected[i].step);
    CHECK(curve[i].tokens == expected[i].tokens);
    CHECK(curve[i].epoch == Approx(expected[i].epoch));
    CHECK(curve[i].learning_rate == Approx(expected[i].learning_rate));
  }
}

void check_against_deepspeed(Comparison comparison, const json& config, double wrong_beta2,
                             const Command& deepspeed_options) {
  const Curve curve = comparison.run_strain(config);
  const Oracle oracle = comparison.make_oracle(config, deepspeed_options);
  check_same_batches_and_rates(curve, oracle.curve, comparison.steps());
  if (!config.contains("bf16")) {
    const Distance at_first = distance(curve, oracle.curve, kFirstSteps);
    CHECK(at_first.loss <= kFp32Tolerance);
    CHECK(at_first.grad_norm <= kFp32Tolerance);
  }
  CHECK(follows(curve, oracle));
  CHECK_FALSE(follows(comparison.run_strain(with_beta2(config, wrong_beta2)), oracle));
}

// DeepSpeed uses torch's AdamW here, because its own takes minutes to compile.
void check_small_t5(const json& config, double wrong_beta2, size_t steps = 20) {
  const ScratchDir scratch;
  check_against_deepspeed({scratch, {"--model_name_or_path", make_small_t5(scratch, 0)}, steps}, config,
                          wrong_beta2, {"--torch_adam"});
}

Command t5_small_without_dropout(const ScratchDir& scratch) {
  scratch.write("shape/config.json", R"({"model_type": "t5", "vocab_size": 32128, "d_model": 512, "d_kv": 64,
      "d_ff": 2048, "num_layers": 6, "num_heads": 8, "decoder_start_token_id": 0, "dropout_rate": 0.0})");
  return {"--model_name_or_path", kT5Small, "--config_name", scratch / "shape"};
}

TEST_CASE("a small T5 follows DeepSpeed at each ZeRO stage, and not with a learning rate that is 1% off") {
  const ScratchDir scratch;
  Comparison comparison(scratch, {"--model_name_or_path", make_small_t5(scratch, 0)}, kFirstSteps);
  // The stages treat gradients differently only when a step has several micro-batches.
  const auto at_stage = [](int stage, double learning_rate = 1e-2) {
    json config = configuration(learning_rate);
    config["zero_optimization"]["stage"] = stage;
    config["gradient_accumulation_steps"] = 2;
    return config;
  };
  const std::vector<Curve> expected =
      comparison.run_deepspeed({at_stage(0), at_stage(1), at_stage(2), at_stage(3)}, {"--torch_adam"});
  for (const int stage : {0, 1, 2, 3}) {
    CAPTURE(stage);
    const Curve curve = comparison.run_strain(at_stage(stage));
    check_same_batches_and_rates(curve, expected[stage], kFirstSteps);
    CHECK(follows(curve, {.curve = expected[stage]}));
  }
  CHECK_FALSE(follows(comparison.run_strain(at_stage(3, 1.01e-2)), {.curve = expected[3]}));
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
  for (const double power : {16.15, 16.4, 16.65, 16.9, 17.15, 17.4}) {
    json& config = configs.emplace_back(configuration(1e-2));
    config["fp16"] = {{"enabled", true}, {"loss_scale", std::exp2(power)}};
    // A rank's largest gradient depends on its records. With one each, both trainers divide them alike.
    config["train_micro_batch_size_per_gpu"] = 1;
  }
  const auto [ours, theirs] =
      Comparison(scratch, {"--model_name_or_path", make_small_t5(scratch, 0)}, 1).overflows(configs);
  CHECK_THAT(theirs, has("finite overflow"));
  CHECK(ours == theirs);
}

TEST_CASE("a small T5 follows DeepSpeed for 100 steps at stages 1 to 3", "[full]") {
  json config = configuration(3e-3);
  config["zero_optimization"]["stage"] = GENERATE(1, 2, 3);
  check_small_t5(config, 0.96, 100);
}

TEST_CASE("t5-small follows DeepSpeed in fp32, and not with a wrong beta2", "[full]") {
  const ScratchDir scratch;
  check_against_deepspeed({scratch, t5_small_without_dropout(scratch)}, configuration(3e-4), 0.999, {});
}

// Every tolerance is a multiple of DeepSpeed's own error on the same processor. On an Ice Lake those errors
// are 0.15% for the loss, 0.8% for the gradient norm, 11% for the update and 0.3% for the update's norm.
//
// The first two are averages over only 8 steps. Two equally accurate trainers would differ there by a factor
// of 4 less than once in 1,000 tries. The other two are averages over 131 tensors, so they vary far less. The
// update's error is large because Adam scales up gradients near zero, together with their rounding errors.
bool is_as_accurate(const char* name, const Bf16Errors& ours, const Bf16Errors& theirs) {
  std::printf("%s: %s\n", name, json(ours).dump().c_str());
  return ours.loss <= 4 * theirs.loss && ours.grad_norm <= 4 * theirs.grad_norm &&
         ours.update <= 1.5 * theirs.update && ours.update_norm <= 3 * theirs.update_norm;
}

// At a usual learning rate, two bf16 runs of t5-small drift apart within a few steps, so their curves say
// little. This rate is too small to change most bf16 weights. Every step therefore starts from nearly the
// same weights in both trainers and errors cannot compound, while the fp32 master weights still record each
// update. Weight decay is off because fp32 cannot resolve it at this rate.
TEST_CASE("t5-small's bf16 steps are as accurate as DeepSpeed's, and not with a wrong learning rate or beta2",
          "[full]") {
  const auto at_rate = [](double learning_rate) {
    json config = in_bf16_with_offload(configuration(learning_rate));
    config["scheduler"]["params"]["warmup_min_lr"] = learning_rate;  // This makes the rate constant.
    config["train_batch_size"] = 6;
    config["optimizer"]["params"]["weight_decay"] = 0;
    return config;
  };
  const json config = at_rate(1e-5);
  const ScratchDir scratch;
  const std::vector<Bf16Errors> errors =
      Comparison(scratch, t5_small_without_dropout(scratch), 8)
          .bf16_errors(config, {config, at_rate(1.1e-5), with_beta2(config, 0.5)});
  const Bf16Errors& deepspeed = errors.at(0);
  std::printf("DeepSpeed: %s\n", json(deepspeed).dump().c_str());
  CHECK(is_as_accurate("strain", errors.at(1), deepspeed));
  CHECK_FALSE(is_as_accurate("strain with a wrong learning rate", errors.at(2), deepspeed));
  CHECK_FALSE(is_as_accurate("strain with a wrong beta2", errors.at(3), deepspeed));
}

TEST_CASE("a published T5 run's configuration trains t5-small unchanged") {
  const ScratchDir scratch;
  run_ok(mpirun(2) + strain_train() +
         Command{"--deepspeed", source_dir() / "sbatch/run-a.ds.json", "--model_name_or_path", kT5Small,
                 "--train_file", scratch.write("train.jsonl", records(4)), "--num_train_epochs=8",
                 "--output_dir", scratch / "out"});
  const Curve curve = read_curve(scratch / "out");
  REQUIRE(curve.size() == 8);  // With two records on each rank, an epoch is one step.
  CHECK(curve[0].learning_rate == 0);
  for (size_t i = 1; i < curve.size(); ++i) {
    CHECK(curve[i].learning_rate == Approx(1e-3 * std::log(static_cast<double>(i)) / std::log(1000)));
  }
  CHECK(curve.back().loss < curve.front().loss);
}

}  // namespace
}  // namespace strain::test
