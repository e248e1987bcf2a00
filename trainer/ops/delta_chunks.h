// The gated delta rule as batched products over all chunks and heads of a slab, outside autograd. This is how
// a GPU computes it. Only the recurrence over a sequence's chunks is sequential, with one launch for each.
#pragma once

#include "trainer/ops/delta_slabs.h"

namespace strain::ops {

// The rule's matrices, or their gradients, with a row for each token of the whole batch.
struct DeltaOperands {
  at::Tensor input;  // the queries, keys and values
  at::Tensor gates;
  at::Tensor output;
};

// Writes the slab's rows of the output, and its sequences' `final_states` if that is defined. `carried` is
// the result of the slab before. Returns the state that goes on into the next slab, if one does.
at::Tensor delta_slab_forward(const DeltaOperands& operands, const DeltaHeads& heads, const DeltaSlab& slab,
                              const at::Tensor& carried, const at::Tensor& final_states);

// Recomputes the slab, and writes its rows of the gradients of the input and the gates. `carried_gradient` is
// the result of the next slab. Returns the gradient of `carried`, if there is such a state.
at::Tensor delta_slab_backward(const DeltaOperands& operands, const DeltaOperands& gradients,
                               const DeltaHeads& heads, const DeltaSlab& slab, const at::Tensor& carried,
                               const at::Tensor& carried_gradient);

// Works like plain::inverted_unit_triangles(), for fp32 matrices of kDeltaChunkRows rows. It may overwrite them.
at::Tensor inverted_unit_triangles(at::Tensor matrices);

}  // namespace strain::ops
