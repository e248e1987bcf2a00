#include <ATen/ops/cat.h>

#include <random>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/launch.h"
#include "tests/unit/compute/tensors.h"
#include "tests/unit/compute/trial.h"
#include "trainer/checkpoint/load.h"
#include "trainer/models/t5.h"

namespace strain::test {
namespace {

// No size is a multiple of a vector's or of the rank count.
Model odd_t5(bool own_head) {
  return make_t5({.vocab_size = 101,
                  .d_model = 22,
                  .d_kv = 7,
                  .d_ff = 37,
                  .num_layers = 3,
                  .num_decoder_layers = 2,
                  .num_heads = 5,
                  .activation = {Activation::kGeluTanh, true},
                  .own_head = own_head});
}

Dataset random_records(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  const auto tokens = [&](unsigned most) {
    std::vector<int32_t> ids(1 + engine() % most);
    for (int32_t& id : ids) id = static_cast<int32_t>(engine() % 101);
    return ids;
  };
  Dataset data;
  while (data.size() < count) data.append({tokens(30), tokens(12)});
  return data;
}

struct Outcomes {
  std::vector<StepResult> steps;
  std::vector<at::Tensor> states;  // what the master weights moved by, and both moments
};

at::Tensor flattened(Trial& trial, State state) {
  std::vector<at::Tensor> parts;
  for (const auto& [name, tensor] : trial.tensors(state)) parts.push_back(tensor);
  return at::cat(parts);
}

// With dropout, clipping and decay. The second batch is so short that ranks and micro-batches go without.
Outcomes train(Communicator& communicator, Device& device, const Settings& settings, bool own_head) {
  Trial trial(communicator, device, odd_t5(own_head), settings, random_weights(3));
  const at::Tensor start = flattened(trial, State::kMaster);
  Outcomes outcomes;
  for (const unsigned records : {12, 2, 11})
    outcomes.steps.push_back(trial.step(random_records(records, records), records));
  outcomes.states = {flattened(trial, State::kMaster).sub(start), flattened(trial, State::kMean),
                     flattened(trial, State::kVariance)};
  return outcomes;
}

Settings settings_for(DType precision, int ranks, int64_t accumulation) {
  Settings settings = constant_rate(1e-3, 0.8);
  settings.precision = precision;
  settings.batch = {12 / ranks / accumulation, accumulation, 12};
  settings.adam.weight_decay = 0.5;
  // Adam divides by the gradient's size, which without this would blow up the rounding of tiny ones.
  settings.adam.epsilon = 1e-4;
  settings.max_grad_norm = 0.5;
  return settings;
}

void check_close(const Outcomes& found, const Outcomes& expected, double bound) {
  for (size_t i = 0; i < expected.steps.size(); ++i) {
    REQUIRE(expected.steps[i].grad_norm > 0.5);
    CHECK(found.steps[i].loss == Approx(expected.steps[i].loss).epsilon(bound));
    CHECK(found.steps[i].grad_norm == Approx(expected.steps[i].grad_norm).epsilon(bound));
  }
  for (size_t i = 0; i < expected.states.size(); ++i)
    CHECK(relative_error(found.states[i], expected.states[i]) < bound);
}

// One process of the job, and the same process alone.
struct Ranks {
  std::unique_ptr<Job> job = join_job(), alone = solitary_job();
  std::unique_ptr<Device> device = open_host_device();
  std::unique_ptr<Communicator> all = connect(*job, *device), self = connect(*alone, *device);
};

void run_as_ranks(int ranks, const std::string& test) {
  const Outcome outcome = run_ok(mpirun(ranks) + Command{build_dir() / "tests/bin/compute_test", test},
                                 {{{"OMP_NUM_THREADS", "1"}}});
  CHECK_THAT(outcome.out, has("All tests passed"));
}

}  // namespace

TEST_CASE("as a rank: every plan", "[.]") {
  const Ranks ranks;
  // The order of sums is all that differs. In bf16 that moves roundings, each worth 2^-9.
  for (const auto& [precision, bound] : {std::pair{DType::kFp32, 1e-4}, {DType::kBf16, 2e-2}}) {
    for (const bool own_head : {false, true}) {
      const Outcomes expected = train(*ranks.self, *ranks.device, settings_for(precision, 1, 1), own_head);
      for (int variant = 0; variant < 24; ++variant) {
        Settings settings = settings_for(precision, ranks.all->size(), 1 + variant % 2);
        settings.zero = {variant / 8, variant / 2 % 2 == 0 ? Offload::kNone : Offload::kCpu};
        settings.recompute = variant / 4 % 2 == 1;
        INFO(name_of(precision) << ", own head " << own_head << ", variant " << variant);
        check_close(train(*ranks.all, *ranks.device, settings, own_head), expected, bound);
      }
    }
  }
}

TEST_CASE("as a rank: one bad gradient", "[.]") {
  const Ranks ranks;
  Settings settings = settings_for(DType::kBf16, ranks.all->size(), 1);
  settings.zero = {2, Offload::kCpu};
  Trial disturbed(*ranks.all, *ranks.device, odd_t5(false), settings, random_weights(3));
  Trial undisturbed(*ranks.all, *ranks.device, odd_t5(false), settings, random_weights(3));
  const Dataset data = random_records(12, 1);
  disturbed.step(data, 1);
  undisturbed.step(data, 1);
  CHECK(disturbed.step(data, 2, ranks.all->rank() == 1 ? INFINITY : 1).skipped);
  CHECK_FALSE(disturbed.step(data, 3).skipped);
  undisturbed.step(data, 3);
  for (const State state : {State::kMaster, State::kMean, State::kVariance}) {
    CHECK(flattened(disturbed, state).equal(flattened(undisturbed, state)));
  }
}

TEST_CASE("No stage, offload, accumulation, recomputation or rank count changes the maths") {
  run_as_ranks(GENERATE(1, 2, 3), "as a rank: every plan");
}

TEST_CASE("A gradient that is not finite on one rank makes all skip the step, without a trace") {
  run_as_ranks(2, "as a rank: one bad gradient");
}

TEST_CASE("Weight decay spares norms and biases unless it is told not to") {
  const Ranks ranks;
  Settings settings = settings_for(DType::kFp32, 1, 1);
  settings.adam.decay_everything = GENERATE(false, true);
  Trial trial(*ranks.self, *ranks.device, odd_t5(true), settings, random_weights(3));
  const auto before = trial.tensors(State::kMaster);
  trial.step(random_records(2, 1), 1, /*loss_factor=*/0);
  for (const auto& [name, after] : trial.tensors(State::kMaster)) {
    const bool spared = !settings.adam.decay_everything &&
                        (name.find("layer_norm") != name.npos || name.find("bias") != name.npos);
    INFO(name);
    CHECK(relative_error(after, before.at(name).mul(spared ? 1 : 1 - 1e-3 * 0.5)) < 1e-7);
  }
}

TEST_CASE("The plan gives each rank its share of the optimizer, and stage 2 no room for whole gradients") {
  const Model model = make_t5({});
  Settings settings{.precision = DType::kBf16, .zero = {2, Offload::kCpu}, .batch = {.accumulation = 4}};
  const Plan plan = plan_training(model.units, settings, 8);
  REQUIRE(plan.parameter_count == 60'506'624);  // t5-small
  // Master weights, two moments, the gradient's sum, and the bf16 mailbox.
  CHECK(static_cast<double>(plan.host_bytes()) == Approx(60'506'624.0 * 18 / 8).epsilon(1e-4));
  settings.zero.stage = 1;
  // An fp32 sum for each of the 44M parameters outside the embedding.
  CHECK(static_cast<double>(plan_training(model.units, settings, 8).device_bytes() - plan.device_bytes()) ==
        Approx(4 * (60'506'624.0 - 32128 * 512)).epsilon(1e-3));
}

}  // namespace strain::test
