#pragma once

#include "trainer/kernels/random.h"
#include "trainer/ops/sequences.h"

namespace strain::ops {

// If a sequence has fewer queries than keys, the queries are at the positions of its last keys; this matters
// for the bias and the causal mask. The sequences must outlive the backward pass.
struct AttentionShape {
  int64_t heads;
  const Sequences* queries;
  const Sequences* keys;
  bool causal = false;
  Dropout dropout;
  int64_t group = 1;       // how many of the queries' heads share one head of the keys and values
  float scale = 1;         // multiplies the scores before the bias is added
  int64_t window = 0;      // unless 0, a query sees only the keys that are less than this many positions away
  float soft_cap = 0;      // unless 0, each scaled score s becomes soft_cap x tanh(s / soft_cap)
  int64_t first_head = 0;  // if these are only some of a layer's heads, the dropout masks start at this one
};

// The projections in the layout that their linear layers produce, so that neither pass has to split or join
// them.
struct AttentionInputs {
  at::Tensor queries;      // [query rows, width]; each row may go on with its keys and values
  at::Tensor keys_values;  // [key rows, 2 x width / group]; or undefined
  // An optional bias on the scores. It is either fp32 [heads, 2 x radius + 1], indexed by radius + key
  // position - query position, or the result of shared_bias() for such a table.
  at::Tensor bias;
  // ALiBi's slopes as fp32 [heads], in place of a bias. A causal score loses its head's slope for each
  // position of distance. They get no gradient.
  at::Tensor slopes;
  // The result of masked_bias(), for a shared bias that is not causal.
  at::Tensor masked_bias;
  // An optional score for each head, as [heads]. It takes part in every query's softmax, but has no value.
  at::Tensor sinks;

  // Returns views of the queries, keys and values.
  std::vector<at::Tensor> split(int64_t group) const;
};

// Converts a bias table to the form that is cheapest for all layers of this shape and type to share. ATen's
// kernels need a dense matrix, which each layer would otherwise make and keep.
at::Tensor shared_bias(const at::Tensor& bias, const AttentionShape& shape, at::ScalarType type);

// Returns a shared bias with each sequence's padding masked. The result is a constant: the gradient goes to
// the shared bias instead, which is smaller by a factor of the number of sequences.
at::Tensor masked_bias(const at::Tensor& shared, const Sequences& keys);

// Returns [query rows, width]. A bias or slopes cannot be combined with a soft cap, sinks, or a window that
// is not causal.
at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape);

}  // namespace strain::ops
