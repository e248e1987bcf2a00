#pragma once

#include "trainer/models/costs/part_cost.h"

namespace strain {

// The memory of a learned position bias, such as T5's, which all layers of an encoder or a decoder share. It
// is only large on a GPU, where ATen needs it as a dense matrix.
struct PositionBiasCost {
  int64_t heads = 0;              // 0 if the model has no such bias
  int64_t widest_activation = 0;  // the columns of the largest other tensor

  // Returns the bytes while the layers run.
  Footprint in_layers(const PassSizes& pass, bool causal) const;

  // Returns the bytes in the backward pass of the block that makes the bias, with the matrices that are still
  // kept. That block runs after the layers have freed their tensors.
  double in_own_backward(const PassSizes& pass, bool causal) const;
};

}  // namespace strain
