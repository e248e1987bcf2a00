// Attention from GEMMs and a softmax, for what ATen's kernels cannot do. It holds the scores of one tile of
// queries at a time, and only for the keys that those see. Neither pass goes through autograd.
#pragma once

#include "trainer/ops/packed_attention.h"

namespace strain::ops {

Attended tiled_attention(const Heads& in, const AttentionShape& shape);

// Returns the gradients of the queries, keys and values.
Heads tiled_attention_backward(const Heads& in, const AttentionShape& shape, const Attended& result,
                               const at::Tensor& dout);

}  // namespace strain::ops
