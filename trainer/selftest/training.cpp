#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/job.h"
#include "trainer/checkpoint/load.h"
#include "trainer/data/sampler.h"
#include "trainer/kernels/random.h"
#include "trainer/models/batch.h"
#include "trainer/models/t5.h"
#include "trainer/selftest/checks.h"
#include "trainer/zero/engine.h"

namespace strain::selftest {
namespace {

constexpr int64_t kSteps = 4;
constexpr int64_t kVocabulary = 96;

struct Variant {
  const char* name;
  DType precision = DType::kFp32;
  ZeroSettings zero;
  int64_t accumulation = 1;
  bool recompute = false;
};

// Lengths differ, so that attention has padding to hide.
ExampleList random_records(int64_t count) {
  const auto tokens = [](uint64_t key, uint64_t most) {
    std::vector<int32_t> ids(1 + key % most);
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int32_t>(derive(key, i) % kVocabulary);
    return ids;
  };
  ExampleList data;
  for (int64_t i = 0; i < count; ++i) data.append({tokens(derive(1, i), 40), tokens(derive(2, i), 9)});
  return data;
}

// Every step is over all of `data`, so that the loss falls by far more than any tolerance.
std::vector<StepResult> train(const Variant& variant, const Dataset& data, Device& device,
                              Communicator& ranks) {
  // The activation is smooth: at ReLU's kink, one rounding can change a gradient by far more than itself.
  const Model model = make_t5({.vocab_size = kVocabulary,
                               .d_model = 64,
                               .d_kv = 16,
                               .d_ff = 128,
                               .num_layers = 2,
                               .num_decoder_layers = 2,
                               .num_heads = 4,
                               .activation = {Activation::kGeluTanh, true}});
  const int64_t parts = ranks.size() * variant.accumulation, micro_size = (data.size() + parts - 1) / parts;
  const Settings settings{.precision = variant.precision,
                          .recompute = variant.recompute,
                          .zero = variant.zero,
                          .batch = {micro_size, variant.accumulation, micro_size * parts},
                          .adam = {.epsilon = 1e-4, .weight_decay = 0.1},
                          .loss_scale = {.initial = 256},
                          .schedule = [](int64_t, int64_t) { return 2e-3; },
                          .betas = [](int64_t) { return std::pair(0.9, 0.999); }};
  const Plan plan = plan_training(model.units, settings, ranks.size());
  Engine engine(model, plan, settings, device, ranks, random_weights(1));

  const std::vector<int64_t> records = Sampler(data.size(), data.size(), std::nullopt).records(1);
  const Share share{ranks.rank(), ranks.size(), variant.accumulation, micro_size};
  std::vector<StepResult> steps(kSteps);
  for (StepResult& step : steps) {
    step = engine.step(
        make_step(model, data, records, share, {torch_device(device), engine.loss_scale()}).mine, kSteps);
  }
  return steps;
}

std::vector<StepResult> train_alone_on_host(const Dataset& data) {
  const auto job = solitary_job();
  const auto host = open_host_device();
  return train({}, data, *host, *connect(*job, *host));
}

Finding compare(const std::vector<StepResult>& found, const std::vector<StepResult>& expected,
                DType precision) {
  const double bound = precision == DType::kFp32 ? 1e-4 : precision == DType::kFp16 ? 1e-2 : 5e-2;
  if (!(expected.back().loss < 0.85 * expected.front().loss)) {
    return {false, fmt::format("on the host the loss only goes from {:.3f} to {:.3f}", expected.front().loss,
                               expected.back().loss)};
  }
  WorstError worst;
  for (int64_t i = 0; i < kSteps; ++i) {
    worst.add(std::abs(found[i].loss / expected[i].loss - 1), bound, fmt::format("step {}'s loss", i + 1));
    worst.add(std::abs(found[i].grad_norm / expected[i].grad_norm - 1), bound,
              fmt::format("step {}'s gradient norm", i + 1));
  }
  return worst.finding();
}

}  // namespace

std::vector<Check> training_checks(Device& device, Communicator& ranks) {
  const std::array<Variant, 6> variants{{
      {"ZeRO-0"},
      {"ZeRO-2, offload", DType::kFp32, {2, Offload::kCpu}, 2},
      {"ZeRO-3, recomputation", DType::kFp32, {3}, 1, true},
      {"ZeRO-1, fp16", DType::kFp16, {1}},
      {"ZeRO-2, bf16", DType::kBf16, {2}, 2},
      {"ZeRO-3, offload, bf16", DType::kBf16, {3, Offload::kCpu, Offload::kCpu}},
  }};
  const ExampleList data = random_records(std::clamp(2 * ranks.size(), 8, 256));
  const std::vector<StepResult> expected = train_alone_on_host(data);
  std::vector<Check> checks;
  for (const Variant& variant : variants) {
    if (!supports(device, variant.precision)) continue;
    checks.push_back({fmt::format("train: {}", variant.name), [=, &device, &ranks] {
                        return compare(train(variant, data, device, ranks), expected, variant.precision);
                      }});
  }
  return checks;
}

}  // namespace strain::selftest
