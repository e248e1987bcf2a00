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

// Between the passes it holds only the slabs' indices, and one state for each slab.
class ChunkedDeltaRule {
 public:
  ChunkedDeltaRule(const DeltaHeads& heads, std::vector<DeltaSlab> slabs)
      : heads_(heads), slabs_(std::move(slabs)), carried_(slabs_.size() + 1) {}

  // Writes the output, and each sequence's state to `final_states` if that is defined.
  void forward(const DeltaOperands& operands, const at::Tensor& final_states);

  // Recomputes each slab from the input and the gates, and writes their gradients.
  void backward(const DeltaOperands& operands, const DeltaOperands& gradients) const;

 private:
  DeltaHeads heads_;
  std::vector<DeltaSlab> slabs_;
  std::vector<at::Tensor> carried_;  // the state that enters each slab, if a sequence goes on there
};

// Works like plain::inverted_unit_triangles(), for fp32 matrices of kDeltaChunkRows rows. It may overwrite
// them.
at::Tensor inverted_unit_triangles(at::Tensor matrices);

}  // namespace strain::ops
