// Wraps the features that LibTorch offers only as private operators. No other file names such an operator.
#pragma once

#include "trainer/ops/attention.h"

namespace strain::ops {

// Call this with true if the GPU has flash attention, which needs compute capability 8.0 or later.
void allow_flash_attention(bool allowed);

// Returns whether flash attention can do self-attention without a bias, in this type and with heads of this
// width.
bool flash_serves(at::ScalarType type, int64_t head_width);

// Self-attention over packed sequences, with no padding. All tensors are [rows, heads, head width].
at::Tensor flash_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                           const AttentionShape& shape);

// The same for causal queries at the end of sequences in a KV cache, with no backward pass. Sequence i has
// the used[i] keys from row starts[i] on. Both of those are int32, and `starts` has one more element for the
// end.
at::Tensor flash_attention_to_cache(const at::Tensor& queries, const at::Tensor& keys,
                                    const at::Tensor& values, const AttentionShape& shape,
                                    const at::Tensor& starts, const at::Tensor& used);

// Multiplies a by b in fp32 on the CPU, with oneDNN instead of MKL.
at::Tensor onednn_product(const at::Tensor& a, const at::Tensor& b);

}  // namespace strain::ops
