// Where every parameter, gradient and moment lives. The ZeRO stage is read here and nowhere else.
#pragma once

#include <span>
#include <vector>

#include "trainer/config/settings.h"
#include "trainer/models/spec.h"

namespace strain {

// A unit is one flat buffer of equal shards, one for each rank. Gaps and the padding at its end hold zeros.
struct UnitPlan {
  std::vector<int64_t> offsets;  // of each parameter
  int64_t decayed_numel = 0;     // the parameters that weight decay applies to come first
  int64_t shard_numel = 0;
  int64_t numel = 0;

  size_t gradient_slot = 0;  // where the backward pass puts its gradient
  size_t wire_slot = 0;      // where the ranks reduce it from: the same, unless an fp32 sum must be rounded
  bool sums = false;         // the gradient slot takes several terms between reductions
};

struct SlotPlan {
  int64_t numel = 0;
  DType dtype = DType::kFp32;
};

struct Plan {
  int ranks = 1;
  DType precision = DType::kFp32;  // of the weights that compute uses, and of everything that ranks exchange
  int64_t parameter_count = 0;
  std::vector<UnitPlan> units;
  std::vector<SlotPlan> gradient_slots;

  bool reduce_each_micro_batch = false;  // otherwise only the step's last
  bool sum_shards = false;               // a step has several reductions, which add up in an fp32 shard
  bool offload = false;                  // the optimizer's state and work are on the host
  bool recompute = false;                // a block's activations are made again for its backward pass

  // What one rank holds throughout training. Activations come on top.
  int64_t device_bytes() const;
  int64_t host_bytes() const;
};

Plan plan_training(std::span<const UnitSpec> units, const Settings& settings, int ranks);

// Each rank holds the whole model, and nothing else.
Plan plan_inference(std::span<const UnitSpec> units, DType precision);

// A tensor and its place in a unit's flat buffer.
struct PlacedTensor {
  const TensorSpec* spec;
  int64_t offset;
};

std::vector<PlacedTensor> place_tensors(const UnitSpec& spec, const UnitPlan& plan);

}  // namespace strain
