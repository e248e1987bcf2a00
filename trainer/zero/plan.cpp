#include "trainer/zero/plan.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "runtime/device.h"
#include "runtime/disk/scratch_file.h"

namespace strain {
namespace {

// Each parameter starts at a multiple of this, which is one cache line of bf16. GEMM libraries fall back to
// slow kernels if the alignment is below 16 bytes.
constexpr int64_t kAlignmentNumel = 32;

// These are the numbers of slots in each kind of ring. Compute uses one slot while the other is gathered or
// reduced. A file needs three: one is being read, one worked on and one written.
constexpr size_t kOwnSlots = 0, kComputeRing = 2, kFileRing = 3, kTransitRing = kUpdatesAhead + 1;

int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }
int64_t total(const std::vector<int64_t>& values) { return std::reduce(values.begin(), values.end()); }

int64_t trainable_numel(const ParamSpec& param) {
  return param.frozen ? 0 : numel_of(padded_shape(param, Padding::kNone));
}

UnitPlan lay_out(const UnitSpec& spec, int ranks, bool decay_everything, Padding padding) {
  UnitPlan unit{.offsets = std::vector<int64_t>(spec.params.size()), .padding = padding};
  for (const bool decayed : {true, false}) {
    for (size_t i = 0; i < spec.params.size(); ++i) {
      const ParamSpec& param = spec.params[i];
      if ((!param.frozen && (param.decay || decay_everything)) != decayed) continue;
      unit.offsets[i] = unit.numel;
      unit.numel += round_up(numel_of(padded_shape(param, padding)), kAlignmentNumel);
    }
    if (decayed) unit.decayed_numel = unit.numel;
  }
  unit.numel = round_up(unit.numel, ranks * kAlignmentNumel);
  unit.shard_numel = unit.numel / ranks;
  return unit;
}

Plan lay_out(std::span<const UnitSpec> units, DType precision, int ranks, bool decay_everything,
             Padding padding) {
  Plan plan{.ranks = ranks, .precision = precision};
  for (const UnitSpec& spec : units) {
    plan.units.push_back(lay_out(spec, ranks, decay_everything, padding));
    for (const ParamSpec& param : spec.params) plan.parameter_count += trainable_numel(param);
  }
  return plan;
}

// Adds the next unit's array to the store. The ring's slots come first, and `on_ring` counts the units that
// are already on it.
void append(StorePlan& store, int64_t numel, size_t ring, size_t& on_ring) {
  store.numel.push_back(numel);
  store.slot.push_back(ring == kOwnSlots ? store.slot_numel.size() : on_ring++ % ring);
  if (ring == kOwnSlots) store.slot_numel.push_back(0);
  store.slot_numel[store.slot.back()] = std::max(store.slot_numel[store.slot.back()], numel);
}

// Plans a store with `arrays` shard-sized arrays for each unit.
StorePlan shards(const Plan& plan, StorePlan store, int64_t arrays, size_t ring) {
  const int64_t block = store.folder.empty() ? 1 : ScratchFile::kBlockBytes / element_bytes(store.dtype);
  store.slot_numel.resize(ring);
  size_t on_ring = 0;
  for (const UnitPlan& unit : plan.units)
    append(store, round_up(arrays * unit.shard_numel, block), ring, on_ring);
  return store;
}

StorePlan shards_at(const Plan& plan, Offload place, const std::string& folder, DType dtype,
                    int64_t arrays = 1) {
  if (place == Offload::kNvme)
    return shards(plan, {.memory = Memory::kPinned, .dtype = dtype, .folder = folder}, arrays, kFileRing);
  return shards(plan, {place == Offload::kCpu ? Memory::kPinned : Memory::kDevice, dtype}, arrays, kOwnSlots);
}

// Persistent units are in use throughout a pass, so they stay off the ring.
void plan_weights(std::span<const UnitSpec> specs, size_t ring, Plan& plan) {
  plan.weights = {.dtype = plan.precision, .slot_numel = std::vector<int64_t>(ring)};
  size_t on_ring = 0;
  for (size_t i = 0; i < specs.size(); ++i)
    append(plan.weights, plan.units[i].numel, specs[i].persistent ? kOwnSlots : ring, on_ring);
}

void plan_gradients(std::span<const UnitSpec> specs, Plan& plan) {
  plan.gradients = {.dtype = plan.precision, .slot_numel = std::vector<int64_t>(kComputeRing)};
  size_t on_ring = 0;
  for (size_t i = 0; i < specs.size(); ++i) {
    UnitPlan& unit = plan.units[i];
    unit.accumulates = specs[i].persistent || !plan.reduce_each_micro_batch;
    // In fp32 a sum needs no conversion, so it is reduced in its own slot.
    const bool reduced_in_place = unit.accumulates && plan.precision == DType::kFp32;
    append(plan.gradients, unit.numel, reduced_in_place ? kOwnSlots : kComputeRing, on_ring);
    append(plan.gradient_sums, unit.accumulates && !reduced_in_place ? unit.numel : 0, kOwnSlots, on_ring);
  }
}

void plan_optimizer(const ZeroSettings& zero, Plan& plan) {
  plan.state = shards_at(plan, zero.optimizer, zero.optimizer_folder, DType::kFp32, 3);
  plan.reduced =
      shards_at(plan, zero.optimizer, zero.optimizer_folder, plan.sum_shards ? DType::kFp32 : plan.precision);
  if (plan.sum_shards || plan.deliver)
    plan.transit = shards(plan, {plan.reduced.memory, plan.precision}, 1, kTransitRing);
  // Pinned memory is scarce, and only what the device copies needs it.
  if (zero.optimizer != Offload::kCpu) return;
  plan.state.memory = Memory::kHost;
  if (plan.sum_shards) plan.reduced.memory = Memory::kHost;
}

template <class Measure>
int64_t sum_over_stores(const Plan& plan, Measure measure) {
  const std::array stores{&plan.weights, &plan.gradients, &plan.gradient_sums, &plan.weight_shards,
                          &plan.state,   &plan.reduced,   &plan.transit};
  return std::transform_reduce(stores.begin(), stores.end(), int64_t{0}, std::plus(), measure);
}

}  // namespace

int64_t StorePlan::memory_bytes() const { return total(slot_numel) * element_bytes(dtype); }
int64_t StorePlan::disk_bytes() const { return folder.empty() ? 0 : total(numel) * element_bytes(dtype); }

int64_t Plan::device_bytes() const {
  return sum_over_stores(
      *this, [](auto* store) { return store->memory == Memory::kDevice ? store->memory_bytes() : 0; });
}

int64_t Plan::host_bytes() const {
  return sum_over_stores(*this, [](auto* store) { return store->memory_bytes(); }) - device_bytes();
}

int64_t Plan::disk_bytes() const {
  return sum_over_stores(*this, [](auto* store) { return store->disk_bytes(); });
}

Plan plan_training(std::span<const UnitSpec> units, const Settings& settings, int ranks, Padding padding,
                   bool splits_steps) {
  const ZeroSettings& zero = settings.zero;
  Plan plan = lay_out(units, settings.precision, ranks, settings.adam.decay_everything, padding);
  // Stage 0 runs as stage 1, which moves no more bytes. Without gradient accumulation, stage 1 runs as stage
  // 2 for the same reason.
  const bool accumulates = settings.batch.accumulation > 1;
  plan.reduce_each_micro_batch = zero.stage >= 2 || !accumulates;
  plan.sum_shards = plan.reduce_each_micro_batch && (accumulates || splits_steps);
  plan.offload = zero.optimizer != Offload::kNone;
  plan.deliver = plan.offload != (zero.stage == 3 && zero.parameters != Offload::kNone);
  plan.recompute = settings.recompute;

  plan_weights(units, zero.stage == 3 ? kComputeRing : kOwnSlots, plan);
  if (zero.stage == 3)
    plan.weight_shards = shards_at(plan, zero.parameters, zero.parameter_folder, plan.precision);
  plan_gradients(units, plan);
  plan_optimizer(zero, plan);
  return plan;
}

Plan plan_inference(std::span<const UnitSpec> units, DType precision, Padding padding) {
  Plan plan = lay_out(units, precision, 1, false, padding);
  plan_weights(units, kOwnSlots, plan);
  return plan;
}

Plan plan_training(std::span<const UnitSpec> units, const Settings& settings, int ranks, const Device& device,
                   bool splits_steps) {
  return plan_training(units, settings, ranks, padding_for(device.is_gpu()), splits_steps);
}

Plan plan_inference(std::span<const UnitSpec> units, DType precision, const Device& device) {
  return plan_inference(units, precision, padding_for(device.is_gpu()));
}

std::vector<PlacedTensor> place_tensors(const UnitSpec& spec, const UnitPlan& plan) {
  std::vector<PlacedTensor> placed;
  for (size_t i = 0; i < spec.params.size(); ++i) {
    int64_t offset = plan.offsets[i];
    for (const TensorSpec& tensor : spec.params[i].tensors) {
      placed.push_back({&tensor, offset, plan.padding});
      offset = placed.back().end();
    }
  }
  return placed;
}

}  // namespace strain
