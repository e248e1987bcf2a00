#pragma once

#include "trainer/kernels/random.h"
#include "trainer/ops/sequences.h"

namespace strain::ops {

// For the bias and the causal mask, a sequence's queries are at the positions of its
// last keys. The sequences must outlive the backward pass.
struct AttentionShape {
  int64_t heads;
  const Sequences* queries;
  const Sequences* keys;
  bool causal = false;
  Dropout dropout;
  int64_t group = 1;   // how many of the queries' heads share one head of the keys and values
  float scale = 1;     // of the scores, before the bias
  int64_t window = 0;  // unless 0, a causal query sees only this many keys
};

// The projections as they come from their linear layers, so that neither pass has to split or join them.
struct AttentionInputs {
  at::Tensor queries;      // [query rows, width]; or with the keys and values after them in each row
  at::Tensor keys_values;  // [key rows, 2 x width / group]; or undefined
  // Undefined, or fp32 [heads, 2 x radius + 1]: what a score gains, at radius + key position - query
  // position. Or what shared_bias() has made of that.
  at::Tensor bias;
  // Or else fp32 [heads], which gets no gradient: what a causal score loses for each place of distance
  // (ALiBi).
  at::Tensor slopes;
  // With a shared bias that is not causal: what masked_bias() has made of it.
  at::Tensor masked_bias;

  // Views of the queries, keys and values.
  std::vector<at::Tensor> split(int64_t group) const;
};

// A bias in the form that is cheapest for all the layers of this shape and type. ATen's kernels take it as a
// whole matrix, which they would otherwise each make and keep.
at::Tensor shared_bias(const at::Tensor& bias, const AttentionShape& shape, at::ScalarType type);

// A shared bias with each sequence's padding hidden. It is a constant: the gradient goes to the shared bias,
// which is smaller by the number of sequences.
at::Tensor masked_bias(const at::Tensor& shared, const Sequences& keys);

// [query rows, width]
at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape);

}  // namespace strain::ops
