// Decides where every parameter, gradient and moment is stored. No other code reads the stage and the offload
// settings.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "trainer/config/settings.h"
#include "trainer/models/spec.h"
#include "trainer/zero/padding.h"

namespace strain {

class Device;

enum class Memory { kDevice, kHost, kPinned };

// A unit's frozen parameters are one buffer of bytes, with an equal shard for each rank of a group. It may be
// empty.
struct FrozenPlan {
  std::vector<int64_t> offset_bytes;  // where each frozen parameter starts; the others have 0
  int64_t shard_bytes = 0;
  int64_t bytes = 0;
};

// A unit's other parameters are one flat buffer of equal shards, one for each rank of a group. Gaps and all
// padding hold zeros. If the whole unit is frozen, `numel` is 0.
struct UnitPlan {
  std::vector<int64_t> offsets;  // where each parameter starts; frozen ones have 0
  int64_t decayed_numel = 0;     // the parameters that weight decay applies to come first
  int64_t shard_numel = 0;
  int64_t slice_numel = 0;  // the part of a shard that one of its replicas saves
  int64_t numel = 0;
  bool accumulates = false;  // its gradient adds up several terms between reductions
  // If this is not 0, those add up in fp32, from this many elements into the gradient's slot. Gradients
  // rounds the sum in place.
  int64_t sum_offset = 0;
  Padding padding = Padding::kNone;
  FrozenPlan frozen;
};

// A store holds one array for each unit. A unit either has a slot to itself, or takes turns with other units
// on a ring of slots.
struct StorePlan {
  Memory memory = Memory::kDevice;
  DType dtype = DType::kFp32;
  std::vector<int64_t> numel;  // each unit's size, or 0 if it has no such array
  std::vector<size_t> slot;    // each unit's slot
  std::vector<int64_t> slot_numel;
  std::string folder;  // if set, the arrays are in a file there, and the slots only stage them

  bool empty() const { return numel.empty(); }
  int64_t memory_bytes() const;
  int64_t disk_bytes() const;
};

struct Plan {
  int ranks = 1;
  int replicas = 1;                // the groups of ranks that each hold the whole state; see rank_groups.h
  DType precision = DType::kFp32;  // used for compute and for everything that ranks exchange
  int64_t parameter_count = 0;     // trainable elements, without padding
  int64_t frozen_count = 0;        // frozen elements, without padding
  std::vector<UnitPlan> units;

  // These stores hold whole units, on the device.
  StorePlan weights;
  StorePlan gradients;

  // These stores hold this rank's shards.
  StorePlan weight_shards;  // empty if each shard is simply kept in its place in `weights`
  StorePlan state;          // fp32 master weights, mean and variance
  StorePlan reduced;        // the step's gradient
  StorePlan transit;        // staging for gradients to the optimizer and for new weights from it

  // These are the frozen buffers' `weights` and `weight_shards`, and are empty if nothing is frozen. They
  // count their bytes in elements of `precision`, and are only ever copied.
  StorePlan frozen;
  StorePlan frozen_shards;

  bool reduce_each_micro_batch = false;  // if false, only the step's last micro-batch is reduced
  bool sum_shards = false;               // a step has several reductions, which add up in fp32
  bool offload = false;                  // the optimizer works on the host
  bool deliver = false;                  // new weights must be copied between the host and the device
  ActivationSettings activations;

  int shards() const { return ranks / replicas; }

  // These return what one rank holds throughout training, not counting activations.
  int64_t device_bytes() const;
  int64_t host_bytes() const;
  int64_t disk_bytes() const;
};

// The optimizer's updates run this many units ahead of the unit whose weights were last requested.
inline constexpr size_t kUpdatesAhead = 1;

// A unit's state is gathered for the export in pieces of at most this size.
inline constexpr int64_t kGatherPieceBytes = 64 << 20;

// With `splits_steps`, a step may have more micro-batches than the settings say. A plan with gradient
// accumulation allows that anyway. A plan without it gains fp32 sums of the shards, which do not change the
// result of a step that is not split.
Plan plan_training(std::span<const UnitSpec> units, const Settings& settings, int ranks,
                   Padding padding = Padding::kNone, bool splits_steps = false);

// Plans for each rank to hold the whole model's weights, and nothing else.
Plan plan_inference(std::span<const UnitSpec> units, DType precision, Padding padding = Padding::kNone);

// These two take the padding that the device needs.
Plan plan_training(std::span<const UnitSpec> units, const Settings& settings, int ranks, const Device& device,
                   bool splits_steps = false);
Plan plan_inference(std::span<const UnitSpec> units, DType precision, const Device& device);

// Returns the tensors of the unit's flat buffer, which are those that are not frozen.
std::vector<PlacedTensor> place_tensors(const UnitSpec& spec, const UnitPlan& plan);

}  // namespace strain
