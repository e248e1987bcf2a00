#include "trainer/zero/plan.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "runtime/device.h"
#include "runtime/disk/scratch_file.h"
#include "trainer/zero/frozen.h"

namespace strain {
namespace {

// Each parameter starts at a multiple of this, which is one cache line of bf16. GEMM libraries fall back to
// slow kernels if the alignment is below 16 bytes.
constexpr int64_t kAlignmentNumel = 32;

// Each frozen parameter starts at a multiple of this, as a GPU's allocations do.
constexpr int64_t kFrozenAlignmentBytes = 256;

// These are the numbers of slots in each kind of ring. Compute uses one slot while the other is gathered or
// reduced. A file needs three: one is being read, one worked on and one written.
constexpr size_t kOwnSlots = 0, kComputeRing = 2, kFileRing = 3, kTransitRing = kUpdatesAhead + 1;

int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }
int64_t total(const std::vector<int64_t>& values) { return std::reduce(values.begin(), values.end()); }

FrozenPlan lay_out_frozen(const UnitSpec& spec, DType precision, int shard_count, Padding padding) {
  FrozenPlan frozen{.offset_bytes = std::vector<int64_t>(spec.params.size())};
  for (size_t i = 0; i < spec.params.size(); ++i) {
    if (!spec.params[i].frozen) continue;
    frozen.offset_bytes[i] = frozen.bytes;
    frozen.bytes += round_up(frozen_bytes(spec.params[i], precision, padding), kFrozenAlignmentBytes);
  }
  frozen.bytes = round_up(frozen.bytes, shard_count * kFrozenAlignmentBytes);
  frozen.shard_bytes = frozen.bytes / shard_count;
  return frozen;
}

UnitPlan lay_out(const UnitSpec& spec, const Plan& plan, bool decay_everything, Padding padding) {
  UnitPlan unit{.offsets = std::vector<int64_t>(spec.params.size()), .padding = padding};
  for (const bool decayed : {true, false}) {
    for (size_t i = 0; i < spec.params.size(); ++i) {
      const ParamSpec& param = spec.params[i];
      if (param.frozen || (param.trains() && (param.decay || decay_everything)) != decayed) continue;
      unit.offsets[i] = unit.numel;
      unit.numel += round_up(numel_of(padded_shape(param, padding)), kAlignmentNumel);
    }
    if (decayed) unit.decayed_numel = unit.numel;
  }
  unit.numel = round_up(unit.numel, plan.ranks * kAlignmentNumel);
  unit.shard_numel = unit.numel / plan.shards();
  unit.slice_numel = unit.numel / plan.ranks;
  return unit;
}

Plan lay_out(std::span<const UnitSpec> units, DType precision, int ranks, int replicas, bool decay_everything,
             Padding padding) {
  Plan plan{.ranks = ranks, .replicas = replicas, .precision = precision};
  for (const UnitSpec& spec : units) {
    plan.units.push_back(lay_out(spec, plan, decay_everything, padding));
    plan.units.back().frozen = lay_out_frozen(spec, precision, plan.shards(), padding);
    for (const ParamSpec& param : spec.params) {
      if (param.trains()) plan.parameter_count += param.numel();
      if (param.frozen) plan.frozen_count += param.numel();
    }
  }
  return plan;
}

void append_to_slot(StorePlan& store, int64_t numel, size_t slot) {
  store.numel.push_back(numel);
  store.slot.push_back(slot);
  store.slot_numel[slot] = std::max(store.slot_numel[slot], numel);
}

// Adds the next unit's array to the store. The ring's slots come first, and `on_ring` counts the units that
// are already on it.
void append(StorePlan& store, int64_t numel, size_t ring, size_t& on_ring) {
  if (ring == kOwnSlots) store.slot_numel.push_back(0);
  append_to_slot(store, numel, ring == kOwnSlots ? store.slot_numel.size() - 1 : on_ring++ % ring);
}

// Returns the size of `arrays` shards of each unit.
std::vector<int64_t> shard_sizes(const Plan& plan, int64_t arrays = 1) {
  std::vector<int64_t> sizes;
  sizes.reserve(plan.units.size());
  for (const UnitPlan& unit : plan.units) sizes.push_back(arrays * unit.shard_numel);
  return sizes;
}

StorePlan shards(const std::vector<int64_t>& sizes, StorePlan store, size_t ring) {
  const int64_t block = store.folder.empty() ? 1 : ScratchFile::kBlockBytes / element_bytes(store.dtype);
  store.slot_numel.resize(ring);
  size_t on_ring = 0;
  for (const int64_t numel : sizes) append(store, round_up(numel, block), ring, on_ring);
  return store;
}

StorePlan shards_at(const std::vector<int64_t>& sizes, Offload place, const std::string& folder,
                    DType dtype) {
  if (place == Offload::kNvme)
    return shards(sizes, {.memory = Memory::kPinned, .dtype = dtype, .folder = folder}, kFileRing);
  return shards(sizes, {place == Offload::kCpu ? Memory::kPinned : Memory::kDevice, dtype}, kOwnSlots);
}

// Persistent units are in use throughout a pass, so they stay off the ring.
void plan_weights(std::span<const UnitSpec> specs, size_t ring, Plan& plan) {
  plan.weights = {.dtype = plan.precision, .slot_numel = std::vector<int64_t>(ring)};
  if (plan.frozen_count > 0) plan.frozen = plan.weights;
  size_t on_ring = 0, frozen_on_ring = 0;
  for (size_t i = 0; i < specs.size(); ++i) {
    const UnitPlan& unit = plan.units[i];
    const size_t slots = specs[i].persistent ? kOwnSlots : ring;
    append(plan.weights, unit.numel, slots, on_ring);
    if (plan.frozen_count > 0)
      append(plan.frozen, unit.frozen.bytes / element_bytes(plan.precision), slots, frozen_on_ring);
  }
}

// A persistent unit's frozen buffer is gathered once and never leaves its slot, so it needs no other copy.
void plan_weight_shards(std::span<const UnitSpec> specs, const ZeroSettings& zero, Plan& plan) {
  plan.weight_shards = shards_at(shard_sizes(plan), zero.parameters, zero.parameter_folder, plan.precision);
  std::vector<int64_t> sizes(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!specs[i].persistent) sizes[i] = plan.units[i].frozen.shard_bytes / element_bytes(plan.precision);
  }
  if (total(sizes) > 0)
    plan.frozen_shards = shards_at(sizes, zero.parameters, zero.parameter_folder, plan.precision);
}

// Gradients::for_reduction() takes four copies to round a sum at this offset: fewer for a small unit, and a
// few more for a very large one.
int64_t sum_offset_for(int64_t numel) {
  constexpr int64_t kSmallNumel = 1 << 18, kLargestOffsetNumel = 1 << 22, kSumAlignmentNumel = 128;
  return round_up(std::clamp((numel + 14) / 15, std::min(numel, kSmallNumel), kLargestOffsetNumel),
                  kSumAlignmentNumel);
}

void plan_gradients(std::span<const UnitSpec> specs, Plan& plan) {
  StorePlan& store = plan.gradients;
  store = {.dtype = plan.precision, .slot_numel = std::vector<int64_t>(kComputeRing)};
  size_t on_ring = 0;
  for (size_t i = 0; i < specs.size(); ++i) {
    UnitPlan& unit = plan.units[i];
    unit.accumulates = specs[i].persistent || !plan.reduce_each_micro_batch;
    if (unit.accumulates && plan.precision != DType::kFp32) unit.sum_offset = sum_offset_for(unit.numel);
    const int64_t numel = unit.sum_offset > 0 ? unit.sum_offset + 2 * unit.numel : unit.numel;
    if (specs[i].shares_gradient_with && plan.reduce_each_micro_batch) {
      append_to_slot(store, numel, store.slot[*specs[i].shares_gradient_with]);
    } else {
      append(store, numel, unit.accumulates ? kOwnSlots : kComputeRing, on_ring);
    }
  }
}

void plan_optimizer(const ZeroSettings& zero, Plan& plan) {
  plan.state = shards_at(shard_sizes(plan, 3), zero.optimizer, zero.optimizer_folder, DType::kFp32);
  plan.reduced = shards_at(shard_sizes(plan), zero.optimizer, zero.optimizer_folder,
                           plan.sum_shards ? DType::kFp32 : plan.precision);
  if (plan.sum_shards || plan.deliver)
    plan.transit = shards(shard_sizes(plan), {plan.reduced.memory, plan.precision}, kTransitRing);
  // Pinned memory is scarce, and only what the device copies needs it.
  if (zero.optimizer != Offload::kCpu) return;
  plan.state.memory = Memory::kHost;
  if (plan.sum_shards) plan.reduced.memory = Memory::kHost;
}

template <class Measure>
int64_t sum_over_stores(const Plan& plan, Measure measure) {
  const std::array stores{&plan.weights, &plan.gradients, &plan.weight_shards, &plan.state,
                          &plan.reduced, &plan.transit,   &plan.frozen,        &plan.frozen_shards};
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
  Plan plan = lay_out(units, settings.precision, ranks, ranks / zero.shard_size.value_or(ranks),
                      settings.adam.decay_everything, padding);
  // Stage 0 runs as stage 1, which moves no more bytes. Without gradient accumulation, stage 1 runs as stage
  // 2 for the same reason.
  const bool accumulates = settings.batch.accumulation > 1;
  plan.reduce_each_micro_batch = zero.stage >= 2 || !accumulates;
  plan.sum_shards = plan.reduce_each_micro_batch && (accumulates || splits_steps);
  plan.offload = zero.optimizer != Offload::kNone;
  plan.deliver = plan.offload != (zero.stage == 3 && zero.parameters != Offload::kNone);
  plan.activations = settings.activations;

  plan_weights(units, zero.stage == 3 ? kComputeRing : kOwnSlots, plan);
  if (zero.stage == 3) plan_weight_shards(units, zero, plan);
  plan_gradients(units, plan);
  plan_optimizer(zero, plan);
  return plan;
}

Plan plan_inference(std::span<const UnitSpec> units, DType precision, Padding padding) {
  Plan plan = lay_out(units, precision, /*ranks=*/1, /*replicas=*/1, false, padding);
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
    if (spec.params[i].frozen) continue;
    int64_t offset = plan.offsets[i];
    for (const TensorSpec& tensor : spec.params[i].tensors) {
      placed.push_back({&tensor, offset, plan.padding});
      offset = placed.back().end();
    }
  }
  return placed;
}

}  // namespace strain
