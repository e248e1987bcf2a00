// Says what the bytes of a unit's frozen buffer mean. All other code only copies them.
#pragma once

#include "trainer/ops/weight.h"
#include "trainer/zero/plan.h"

namespace strain {

int64_t frozen_bytes(const ParamSpec& param, DType precision, Padding padding);

// Fills `shard`, a uint8 tensor, with the unit's frozen buffer from `begin_bytes` on.
void load_frozen_shard(const at::Tensor& shard, int64_t begin_bytes, const UnitSpec& spec,
                       const UnitPlan& plan, DType precision, const WeightSource& source);

// Returns the weight that ops see. `bytes` is a uint8 view of the parameter in its unit's slot.
Weight frozen_weight(const ParamSpec& param, const at::Tensor& bytes, DType precision, Padding padding);

}  // namespace strain
