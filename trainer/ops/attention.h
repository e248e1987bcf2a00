#pragma once

#include "trainer/kernels/random.h"
#include "trainer/ops/sequences.h"

namespace strain::ops {

// Scores are not scaled. For the bias and the causal mask, a sequence's queries are at the positions of its
// last keys. The sequences must outlive the backward pass.
struct AttentionShape {
  int64_t heads;
  const Sequences* queries;
  const Sequences* keys;
  bool causal = false;
  Dropout dropout;
};

// The projections as they come from their linear layers, so that neither pass has to split or join them.
struct AttentionInputs {
  at::Tensor queries;      // [query rows, width]; or [rows, 3 x width], with the keys and values
  at::Tensor keys_values;  // [key rows, 2 x width]; or undefined
  // Undefined, or fp32 [heads, 2 x radius + 1]: what a score gains, at radius + key position - query
  // position.
  at::Tensor bias;

  // Views of the queries, keys and values.
  std::vector<at::Tensor> split() const;
};

// [query rows, width]
at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape);

}  // namespace strain::ops
