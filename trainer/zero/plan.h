// Where every parameter, gradient and moment lives. The stage and the offload settings are read here and
// nowhere else.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "trainer/config/settings.h"
#include "trainer/models/spec.h"
#include "trainer/zero/padding.h"

namespace strain {

enum class Memory { kDevice, kHost, kPinned };

// A unit is one flat buffer of equal shards, one for each rank. Gaps and all padding hold zeros.
struct UnitPlan {
  std::vector<int64_t> offsets;  // of each parameter
  int64_t decayed_numel = 0;     // the parameters that weight decay applies to come first
  int64_t shard_numel = 0;
  int64_t numel = 0;
  bool sums = false;                 // its gradient takes several terms between reductions
  Padding padding = Padding::kNone;  // of its tensors
};

// An array for each unit. A unit has a slot to itself, or takes turns with others on a ring of slots.
struct StorePlan {
  Memory memory = Memory::kDevice;
  DType dtype = DType::kFp32;
  std::vector<int64_t> numel;  // of each unit; 0 where it has no such array
  std::vector<size_t> slot;    // of each unit
  std::vector<int64_t> slot_numel;
  std::string folder;  // if set, the arrays live in a file there, and the slots are their way in and out

  bool empty() const { return numel.empty(); }
  int64_t memory_bytes() const;
  int64_t disk_bytes() const;
};

struct Plan {
  int ranks = 1;
  DType precision = DType::kFp32;  // of the weights that compute uses, and of everything that ranks exchange
  int64_t parameter_count = 0;     // trainable elements, without padding
  std::vector<UnitPlan> units;

  // Whole units, on the device.
  StorePlan weights;
  StorePlan gradients;      // what the ranks reduce
  StorePlan gradient_sums;  // fp32, for the units that sum

  // This rank's shards.
  StorePlan weight_shards;  // empty where a shard's home is its place among `weights`
  StorePlan state;          // fp32 master weights, mean and variance
  StorePlan reduced;        // the step's gradient
  StorePlan transit;        // on the way to the optimizer, or back

  bool reduce_each_micro_batch = false;  // otherwise only the step's last
  bool sum_shards = false;               // a step has several reductions, which add up in fp32
  bool offload = false;                  // the optimizer works on the host
  bool deliver = false;                  // new weights must then be copied to the side where they live
  bool recompute = false;                // a block's activations are made again for its backward pass

  // What one rank holds throughout training. Activations come on top.
  int64_t device_bytes() const;
  int64_t host_bytes() const;
  int64_t disk_bytes() const;
};

// How many units the optimizer's updates run ahead of the one whose weights were last asked for.
inline constexpr size_t kUpdatesAhead = 1;

// With `splits_steps`, a step may have more micro-batches than the settings say. Any plan for several allows
// that. One that was made for a single micro-batch gains fp32 sums, and keeps its results for such a step.
Plan plan_training(std::span<const UnitSpec> units, const Settings& settings, int ranks,
                   Padding padding = Padding::kNone, bool splits_steps = false);

// Each rank holds the whole model, and nothing else.
Plan plan_inference(std::span<const UnitSpec> units, DType precision, Padding padding = Padding::kNone);

std::vector<PlacedTensor> place_tensors(const UnitSpec& spec, const UnitPlan& plan);

}  // namespace strain
