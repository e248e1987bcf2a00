// The bytes of a frozen parameter that is held in 4 bits.
#pragma once

#include "trainer/ops/weight.h"
#include "trainer/zero/plan.h"

namespace strain {

int64_t four_bit_bytes(const ParamSpec& param);

// Writes the 4-bit parameters' part of `shard`, which is the unit's frozen buffer from `begin_bytes` on. A
// matrix that its folder holds in 4 bits is copied from there. Any other is quantized from `source`, which
// must be thread-safe.
void load_four_bit_shard(const at::Tensor& shard, int64_t begin_bytes, const UnitSpec& spec,
                         const UnitPlan& plan, const WeightSource& source);

// `bytes` is a uint8 view of the whole parameter.
std::shared_ptr<const FourBitMatrix> four_bit_matrix(const ParamSpec& param, const at::Tensor& bytes,
                                                     DType precision, Padding padding);

}  // namespace strain
