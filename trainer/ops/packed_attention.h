// Attention over packed sequences by the methods that keep no scores. Their backward passes recompute the
// probabilities from each query's log-sum-exp, so memory is linear in the length.
#pragma once

#include <array>

#include "trainer/ops/attention.h"
#include "trainer/ops/attention_method.h"

namespace strain::ops {

// Each is [rows, heads, head width], and the keys and values may have fewer heads.
struct Heads {
  at::Tensor queries, keys, values;
  at::Tensor bias;  // an optional table, as in AttentionInputs; only self-attention in tiles takes one
};

// What a method's forward pass returns, and its backward pass needs.
struct Attended {
  at::Tensor out;  // [rows, heads, head width]
  // The log-sum-exp of each query's scores, as [heads, rows]. The memory-efficient kernel has
  // [sequences, heads, at least the longest] instead.
  at::Tensor log_sums;
  std::array<at::Tensor, 2> random_state;  // ATen's kernels repeat their dropout from this
};

// Changes a result into the one that has each head's sink in its softmax. `sinks` is [heads].
void add_sinks(Attended& result, const at::Tensor& sinks, const Sequences& queries);

// Returns [rows, heads, head width], and is differentiable. `sinks` may be undefined, and the method is any
// but kPadded.
at::Tensor packed_attention(AttentionMethod method, const Heads& in, const at::Tensor& sinks,
                            const AttentionShape& shape);

}  // namespace strain::ops
