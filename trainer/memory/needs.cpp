#include "trainer/memory/needs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "trainer/memory/margins.h"
#include "trainer/zero/reduction_plan.h"

namespace strain {
namespace {

// Estimates are capped at this size. It is more than any machine has, but its sums and multiples do not
// overflow.
constexpr double kMaxEstimateBytes = 0x1p50;

// ATen puts GPU tensors of up to this size in its small pool.
constexpr double kSmallTensorBytes = 1 << 20;

Workload workload_of(const Scenario& scenario, PassKind kind, const BatchShape& batch) {
  const Settings& settings = scenario.settings;
  return {batch,
          kind,
          settings.precision,
          scenario.backend,
          settings.activations,
          settings.deterministic,
          scenario.generation};
}

// Returns the bytes that a pass keeps in tensors of shape [tokens, hidden size]. They are the smallest of its
// large tensors, so they are the ones that may land in the small pool. Given the size of one such tensor,
// `counted` returns how many of its bytes to count.
template <class Count>
int64_t hidden_state_bytes(const Dimensions& model, const Workload& work, bool with_recomputed,
                           const Count& counted) {
  if (!work.backend.on_gpu || work.kind == PassKind::kGenerating) return 0;
  const KeptStates kept = kept_states(model, work, with_recomputed);
  const double row_bytes =
      to_real(model.width * element_bytes(work.precision)) / work.activations.sequence_ranks;
  return std::llround(kept.source * counted(to_real(work.batch.source.tokens) * row_bytes) +
                      kept.target * counted(to_real(work.batch.target.tokens) * row_bytes));
}

// Returns the most that the small pool holds for any batch up to the size of the scenario's.
int64_t small_pool_bytes(const Dimensions& model, const Scenario& scenario) {
  // If steps are split, the scenario's batch is a single record, but a pass may hold a whole micro-batch of
  // short ones.
  const auto records = static_cast<double>(scenario.splits_steps ? scenario.settings.batch.micro_size : 1);
  const auto at_most_small = [&](double bytes) { return std::min(records * bytes, kSmallTensorBytes); };
  const auto bytes_in = [&](PassKind kind, const BatchShape& batch) {
    return hidden_state_bytes(model, workload_of(scenario, kind, batch), /*with_recomputed=*/true,
                              at_most_small);
  };
  return std::max(bytes_in(PassKind::kTraining, scenario.training),
                  bytes_in(PassKind::kScoring, scenario.evaluation));
}

// If steps are split, a pass may still hold a whole micro-batch.
int64_t offloaded_activation_bytes(const Dimensions& model, const Scenario& scenario) {
  const double records = scenario.splits_steps ? to_real(scenario.settings.batch.micro_size) : 1;
  const double bytes = offloaded_bytes(model, workload_of(scenario, PassKind::kTraining, scenario.training));
  return std::llround(std::min(records * bytes, kMaxEstimateBytes));
}

}  // namespace

int64_t pass_bytes(const Model& model, const Scenario& scenario, PassKind kind, const BatchShape& batch) {
  if (kind == PassKind::kGenerating && scenario.generation.tokens == 0) return 0;
  const Workload work = workload_of(scenario, kind, batch);
  const auto if_small = [](double bytes) { return bytes <= kSmallTensorBytes ? bytes : 0; };
  return std::llround(std::min(model.activation_bytes(work), kMaxEstimateBytes)) -
         hidden_state_bytes(model.dimensions, work, /*with_recomputed=*/false, if_small);
}

int64_t evaluation_bytes(const Model& model, const Scenario& scenario, const BatchShape& batch) {
  return std::max(pass_bytes(model, scenario, PassKind::kScoring, batch),
                  pass_bytes(model, scenario, PassKind::kGenerating, batch));
}

MemoryNeeds needs_of(const Model& model, const Scenario& scenario) {
  const Settings& settings = scenario.settings;
  const bool trains = scenario.training.sequences > 0;
  const Padding padding = padding_for(scenario.backend.on_gpu);
  const Plan plan = trains
                        ? plan_training(model.units, settings, scenario.ranks, padding, scenario.splits_steps)
                        : plan_inference(model.units, settings.precision, padding);
  // The export gathers one unit at a time in fp32, piece by piece, and writes it from the host.
  const int64_t export_bytes =
      trains ? std::ranges::max(plan.units, {}, &UnitPlan::numel).numel * element_bytes(DType::kFp32) : 0;
  return {
      .parameter_count = plan.parameter_count,
      .frozen_count = plan.frozen_count,
      .state_bytes = plan.device_bytes() + reduction_scratch_bytes(plan, settings, scenario.backend.on_gpu),
      .frozen_bytes = plan.frozen.memory_bytes() +
                      (plan.frozen_shards.memory == Memory::kDevice ? plan.frozen_shards.memory_bytes() : 0),
      .activation_bytes =
          std::max({pass_bytes(model, scenario, PassKind::kTraining, scenario.training),
                    evaluation_bytes(model, scenario, scenario.evaluation),
                    scenario.backend.on_gpu ? std::min(export_bytes, kGatherPieceBytes) : export_bytes}),
      .small_pool_bytes = small_pool_bytes(model.dimensions, scenario),
      .host_bytes = plan.host_bytes() + offloaded_activation_bytes(model.dimensions, scenario) +
                    (scenario.backend.on_gpu ? export_bytes : 0),
      .disk_bytes = plan.disk_bytes()};
}

int64_t resident_bytes(const MemoryNeeds& needs, bool on_gpu) {
  return needs.host_bytes + (on_gpu ? 0 : needs.device_bytes());
}

bool fits(const MemoryNeeds& needs, bool on_gpu, const AvailableMemory& available) {
  return resident_bytes(needs, on_gpu) <= available.host_bytes &&
         (!on_gpu || needs.device_bytes() <= available.gpu_bytes);
}

std::string parameter_text(int64_t trainable, int64_t frozen) {
  const auto millions = [](int64_t count) { return static_cast<double>(count) / 1e6; };
  if (frozen == 0) return fmt::format("{:.1f}M parameters", millions(trainable));
  return fmt::format("{:.2f}M trainable and {:.1f}M frozen parameters", millions(trainable),
                     millions(frozen));
}

std::string size_text(int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.0f} MiB", std::ceil(mebibytes))
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

}  // namespace strain
