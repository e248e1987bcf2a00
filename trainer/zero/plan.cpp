#include "trainer/zero/plan.h"

#include <algorithm>

namespace strain {
namespace {

// A cache line of bf16. Matrix libraries fall back to slow kernels on less than 16 bytes.
constexpr int64_t kAlignmentNumel = 32;

// While one slot is being reduced, the backward pass fills the other.
constexpr size_t kRingSlots = 2;

int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

int64_t numel_of(const ParamSpec& param) {
  int64_t numel = 0;
  for (const TensorSpec& tensor : param.tensors) numel += tensor.numel();
  return numel;
}

UnitPlan lay_out(const UnitSpec& spec, int ranks, bool decay_everything) {
  UnitPlan unit{.offsets = std::vector<int64_t>(spec.params.size())};
  for (const bool decayed : {true, false}) {
    for (size_t i = 0; i < spec.params.size(); ++i) {
      if ((spec.params[i].decay || decay_everything) != decayed) continue;
      unit.offsets[i] = unit.numel;
      unit.numel += round_up(numel_of(spec.params[i]), kAlignmentNumel);
    }
    if (decayed) unit.decayed_numel = unit.numel;
  }
  unit.numel = round_up(unit.numel, ranks * kAlignmentNumel);
  unit.shard_numel = unit.numel / ranks;
  return unit;
}

Plan lay_out(std::span<const UnitSpec> units, DType precision, int ranks, bool decay_everything) {
  Plan plan{.ranks = ranks, .precision = precision};
  for (const UnitSpec& spec : units) {
    plan.units.push_back(lay_out(spec, ranks, decay_everything));
    for (const ParamSpec& param : spec.params) plan.parameter_count += numel_of(param);
  }
  return plan;
}

void assign_gradient_slots(std::span<const UnitSpec> specs, Plan& plan) {
  auto& slots = plan.gradient_slots;
  slots.assign(kRingSlots, {0, plan.precision});
  size_t turn = 0;
  const auto ring_slot = [&](int64_t numel) {
    const size_t slot = turn++ % kRingSlots;
    slots[slot].numel = std::max(slots[slot].numel, numel);
    return slot;
  };
  const auto own_slot = [&](int64_t numel, DType dtype) {
    slots.push_back({numel, dtype});
    return slots.size() - 1;
  };

  for (size_t i = 0; i < specs.size(); ++i) {
    UnitPlan& unit = plan.units[i];
    unit.sums = specs[i].tied || !plan.reduce_each_micro_batch;
    unit.gradient_slot = unit.sums ? own_slot(unit.numel, DType::kFp32) : ring_slot(unit.numel);
    unit.wire_slot = unit.gradient_slot;
    if (slots[unit.gradient_slot].dtype == plan.precision) continue;
    unit.wire_slot = ring_slot(unit.numel);
  }
}

int64_t optimizer_bytes(const Plan& plan) {
  const int64_t fp32_arrays = plan.sum_shards ? 4 : 3;
  int64_t bytes = 0;
  for (const UnitPlan& unit : plan.units)
    bytes += unit.shard_numel * (4 * fp32_arrays + element_bytes(plan.precision));
  return bytes;
}

}  // namespace

int64_t Plan::device_bytes() const {
  int64_t bytes = offload ? 0 : optimizer_bytes(*this);
  for (const UnitPlan& unit : units) bytes += unit.numel * element_bytes(precision);
  for (const SlotPlan& slot : gradient_slots) bytes += slot.numel * element_bytes(slot.dtype);
  return bytes;
}

int64_t Plan::host_bytes() const { return offload ? optimizer_bytes(*this) : 0; }

Plan plan_training(std::span<const UnitSpec> units, const Settings& settings, int ranks) {
  Plan plan = lay_out(units, settings.precision, ranks, settings.adam.decay_everything);
  // Stage 0 is served as stage 1, which moves no more bytes. Without accumulation, so is stage 1 as stage 2.
  const bool accumulates = settings.batch.accumulation > 1;
  plan.reduce_each_micro_batch = settings.zero.stage >= 2 || !accumulates;
  plan.sum_shards = plan.reduce_each_micro_batch && accumulates;
  plan.offload = settings.zero.optimizer == Offload::kCpu;
  plan.recompute = settings.recompute;
  assign_gradient_slots(units, plan);
  return plan;
}

Plan plan_inference(std::span<const UnitSpec> units, DType precision) {
  return lay_out(units, precision, 1, false);
}

std::vector<PlacedTensor> place_tensors(const UnitSpec& spec, const UnitPlan& plan) {
  std::vector<PlacedTensor> placed;
  for (size_t i = 0; i < spec.params.size(); ++i) {
    int64_t offset = plan.offsets[i];
    for (const TensorSpec& tensor : spec.params[i].tensors) {
      placed.push_back({&tensor, offset});
      offset += tensor.numel();
    }
  }
  return placed;
}

}  // namespace strain
