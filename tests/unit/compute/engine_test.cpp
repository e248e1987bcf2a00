#include <ATen/ops/cat.h>

#include <random>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/launch.h"
#include "tests/unit/compute/ranks.h"
#include "tests/unit/compute/tensors.h"
#include "tests/unit/compute/test_engine.h"
#include "trainer/models/families/t5.h"
#include "trainer/pretrained/weights.h"

namespace strain::test {
namespace {

// No size is a multiple of a vector length or of the rank count. The untied variant also has a constant,
// some frozen weights and a layer that is wholly frozen.
Model odd_t5(bool untied) {
  Model model = make_t5({.vocab_size = 101,
                         .d_model = 22,
                         .d_kv = 7,
                         .d_ff = 37,
                         .num_layers = 3,
                         .num_decoder_layers = 2,
                         .num_heads = 5,
                         .activation = {Activation::kGeluTanh, true},
                         .own_head = untied});
  model.units[0]["encoder_position_bias"].constant = untied;
  model.units[2]["attention_norm"].frozen = untied;
  model.units[2]["attention_out"].frozen = untied;
  for (ParamSpec& param : model.units[3].params) param.frozen = untied;
  return model;
}

ExampleList random_records(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  const auto tokens = [&](unsigned most) {
    std::vector<int32_t> ids(1 + engine() % most);
    for (int32_t& id : ids) id = static_cast<int32_t>(engine() % 101);
    return ids;
  };
  ExampleList data;
  while (data.size() < count) data.append({tokens(30), tokens(12)});
  return data;
}

at::Tensor flattened(TestEngine& engine, State state) {
  std::vector<at::Tensor> parts;
  for (const auto& [name, tensor] : engine.tensors(state)) parts.push_back(tensor);
  return at::cat(parts);
}

Settings settings_for(DType precision, int ranks, int64_t accumulation) {
  Settings settings = constant_rate(1e-3, 0.8);
  settings.precision = precision;
  settings.loss_scale.initial = 256;
  settings.batch = {12 / ranks / accumulation, accumulation, 12};
  settings.adam.weight_decay = 0.5;
  // Adam divides by the gradient's size, which without this would blow up the rounding of tiny ones.
  settings.adam.epsilon = 1e-4;
  settings.max_grad_norm = 0.5;
  return settings;
}

std::vector<ZeroSettings> every_placement() {
  const std::string folder = std::filesystem::temp_directory_path();
  std::vector<ZeroSettings> all{{.stage = 0}};
  for (const Offload optimizer : {Offload::kNone, Offload::kCpu, Offload::kNvme}) {
    for (const int stage : {1, 2, 3}) all.push_back({stage, optimizer, Offload::kNone, folder});
    for (const Offload parameters : {Offload::kCpu, Offload::kNvme})
      all.push_back({3, optimizer, parameters, folder, folder});
  }
  return all;
}

struct Outcomes {
  std::vector<StepResult> steps;
  std::vector<at::Tensor> states;  // the change in the master weights, and both moments
};

// Trains with dropout, clipping and weight decay. The second batch is so small that some ranks and
// micro-batches get no records.
Outcomes train(Communicator& communicator, Device& device, const Settings& settings, bool untied) {
  TestEngine engine(communicator, device, odd_t5(untied), settings, random_weights(3));
  const at::Tensor start = flattened(engine, State::kMaster);
  Outcomes outcomes;
  for (const unsigned records : {12, 2, 11})
    outcomes.steps.push_back(engine.step(random_records(records, records), records));
  outcomes.states = {flattened(engine, State::kMaster).sub(start), flattened(engine, State::kMean),
                     flattened(engine, State::kVariance)};
  return outcomes;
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

// Compares each placement, with and without accumulation, with one unsharded run. Each is tried with every
// `stride`th mix of precision, tying and recomputation, and neighbouring placements get different mixes.
void check_plans(size_t stride) {
  const Ranks ranks;
  // Only the order of the sums differs. In 16 bits that changes the roundings, each of which is worth 2^-9 or
  // 2^-12.
  const std::array precisions{std::pair{DType::kFp32, 1e-4}, std::pair{DType::kBf16, 2e-2},
                              std::pair{DType::kFp16, 5e-3}};
  const std::vector<ZeroSettings> placements = every_placement();
  for (size_t mix = 0; mix < 12; ++mix) {
    const auto [precision, bound] = precisions.at(mix % 3);
    const bool untied = mix / 3 % 2 == 1;
    const Outcomes expected = train(*ranks.self, *ranks.device, settings_for(precision, 1, 1), untied);
    for (size_t plan = 0; plan < 2 * placements.size(); ++plan) {
      if ((5 * plan + mix + ranks.all->size()) % stride != 0) continue;
      Settings settings = settings_for(precision, ranks.all->size(), plan % 2 == 0 ? 1 : 2);
      settings.zero = placements[plan / 2];
      settings.activations.recomputed_layers = mix >= 6 ? kAllLayers : 0;
      INFO(name_of(precision) << ", mix " << mix << ", plan " << plan);
      check_close(train(*ranks.all, *ranks.device, settings, untied), expected, bound);
    }
  }
}

}  // namespace

TEST_CASE("as a rank: each plan once", "[.]") { check_plans(12); }
TEST_CASE("as a rank: each plan in every mix", "[.]") { check_plans(1); }

TEST_CASE("as a rank: one bad gradient", "[.]") {
  const Ranks ranks;
  for (const int stage : {2, 3}) {
    Settings settings = settings_for(stage == 2 ? DType::kBf16 : DType::kFp16, ranks.all->size(), 1);
    settings.zero = {stage, Offload::kCpu};
    TestEngine disturbed(*ranks.all, *ranks.device, odd_t5(false), settings, random_weights(3));
    TestEngine undisturbed(*ranks.all, *ranks.device, odd_t5(false), settings, random_weights(3));
    const ExampleList data = random_records(12, 1);
    disturbed.step(data, 1);
    undisturbed.step(data, 1);
    // A factor of 1e9 is too much for fp16 alone.
    const double bad_factor = ranks.all->rank() != 1 ? 1 : stage == 2 ? INFINITY : 1e9;
    CHECK(disturbed.step(data, 2, bad_factor).skipped);
    CHECK_FALSE(disturbed.step(data, 3).skipped);
    undisturbed.step(data, 3);
    for (const State state : {State::kMaster, State::kMean, State::kVariance}) {
      CHECK(flattened(disturbed, state).equal(flattened(undisturbed, state)));
    }
  }
}

TEST_CASE("No stage, offload, accumulation, recomputation or rank count changes the maths") {
  run_as_ranks(GENERATE(1, 2, 3), "as a rank: each plan once");
}

TEST_CASE("No combination of stage, offload, accumulation, recomputation and rank count changes the maths",
          "[full]") {
  run_as_ranks(GENERATE(1, 2, 3), "as a rank: each plan in every mix");
}

TEST_CASE("The schedule has no data race under ThreadSanitizer", "[full]") {
  run_ok({"cmake", "--build", build_dir(), "--parallel", "2", "--target", "engine_tsan"},
         {.deadline = std::chrono::minutes(15)});
  // The sanitizer's fixed memory map does not survive every kernel's address randomisation.
  const Command sanitized{"setarch", "-R", build_dir() / "tests/bin/engine_tsan"};
  run_as_ranks(2, "as a rank: each plan once", sanitized);

  // The sanitizer does find a race if the collectives do not wait for the optimizer.
  const Outcome racy = run(mpirun(2) + sanitized + Command{"as a rank: each plan once"},
                           {{{"OMP_NUM_THREADS", "1"},
                             {"TSAN_OPTIONS", "detect_deadlocks=0 halt_on_error=1"},
                             {"STRESS_DROPS_A_WAIT", "1"}}});
  CHECK(racy.status != 0);
  CHECK_THAT(racy.err, has("ThreadSanitizer: data race"));
}

TEST_CASE("A gradient that is not finite on one rank makes every rank skip the step and change nothing") {
  run_as_ranks(2, "as a rank: one bad gradient");
}

TEST_CASE("64 bf16 micro-batches add up as in fp32 at every stage") {
  const Ranks ranks;
  const ExampleList one = random_records(1, 5);
  ExampleList copies;
  while (copies.size() < 64) copies.append(one[0]);
  // Each copy's gradient is exactly 1/64 of the record's. A bf16 sum of them would be off by several 2^-9.
  const auto gradient = [&](const Dataset& data, int stage) {
    Settings settings = constant_rate(0, 0);
    settings.precision = DType::kBf16;
    settings.zero.stage = stage;
    settings.batch = {1, data.size(), data.size()};
    settings.max_grad_norm = 0;
    TestEngine engine(*ranks.self, *ranks.device, odd_t5(false), settings, random_weights(3));
    engine.step(data, std::nullopt);
    return flattened(engine, State::kMean);
  };
  const at::Tensor expected = gradient(one, 0);
  for (const int stage : {0, 1, 2, 3}) CHECK(relative_error(gradient(copies, stage), expected) < 1e-5);
}

TEST_CASE(
    "Decay spares norms and biases unless told not to, a constant never moves, and a frozen weight has no "
    "state") {
  const Ranks ranks;
  Settings settings = settings_for(DType::kFp32, 1, 1);
  settings.adam.decay_everything = GENERATE(false, true);
  const Model model = odd_t5(true);
  TestEngine engine(*ranks.self, *ranks.device, model, settings, random_weights(3));
  const auto start = engine.tensors(State::kMaster);
  engine.step(random_records(2, 1), 1, /*loss_factor=*/0);
  const auto decayed = engine.tensors(State::kMaster);
  engine.step(random_records(2, 1), 1);
  const auto trained = engine.tensors(State::kMaster);
  for (const UnitSpec& unit : model.units) {
    for (const ParamSpec& param : unit.params) {
      const std::string& name = param.tensors.front().name;
      const bool norm_or_bias =
          name.find("layer_norm") != std::string::npos || name.find("bias") != std::string::npos;
      const bool spared = param.constant || (norm_or_bias && !settings.adam.decay_everything);
      INFO(name);
      REQUIRE(start.contains(name) != param.frozen);
      if (param.frozen) continue;
      REQUIRE(relative_error(decayed.at(name), start.at(name).mul(spared ? 1 : 1 - 1e-3 * 0.5)) < 1e-7);
      REQUIRE(trained.at(name).equal(start.at(name)) == param.constant);
    }
  }
}

TEST_CASE("Each stage and offload takes its part of t5-small off the device") {
  const Model model = make_t5({});
  const auto plan = [&](const ZeroSettings& zero) {
    return plan_training(model.units, {.precision = DType::kBf16, .zero = zero, .batch = {.accumulation = 4}},
                         8);
  };
  constexpr int64_t kAll = 60'506'624, kEmbedding = int64_t{32128} * 512, kDecoderLayer = 4'195'840;
  const auto near = [](int64_t found, int64_t expected) {
    return std::abs(found - expected) < expected / 1000;
  };
  REQUIRE(plan({}).parameter_count == kAll);
  // Stage 1 keeps an fp32 sum of every gradient, with some room in which to round it. Stage 2 keeps only the
  // tied embedding's, and the 16-bit gradients of two layers.
  constexpr int64_t kRoomToRound = 6 * ((1 << 18) + kDecoderLayer / 15);
  CHECK(near(plan({1, Offload::kCpu}).device_bytes() - plan({2, Offload::kCpu}).device_bytes(),
             4 * (kAll - kEmbedding) + 2 * kRoomToRound - 2 * (2 * kDecoderLayer)));
  // Stage 3 keeps the weights of two layers.
  CHECK(near(plan({2, Offload::kCpu}).device_bytes() - plan({3, Offload::kCpu, Offload::kCpu}).device_bytes(),
             2 * (kAll - kEmbedding - 2 * kDecoderLayer)));
  // The disk holds the master weights, two moments, the gradient's sum and the bf16 weights, divided over 8
  // ranks.
  CHECK(near(plan({3, Offload::kNvme, Offload::kNvme, "a", "b"}).disk_bytes(), 18 * kAll / 8));
}

}  // namespace strain::test
