// Wraps the features that LibTorch offers only as private operators. No other file names such an operator.
#pragma once

#include "trainer/ops/packed_attention.h"

namespace strain::ops {

// Call this with true if the GPU has flash attention, which needs compute capability 8.0 or later.
void allow_flash_attention(bool allowed);
bool has_flash_attention();

// The two passes of self-attention by ATen's flash kernel and by its memory-efficient one, outside autograd.
// attention_method() says what each can do.
Attended flash_attention(const Heads& in, const AttentionShape& shape);
Heads flash_attention_backward(const Heads& in, const AttentionShape& shape, const Attended& result,
                               const at::Tensor& dout);
Attended efficient_attention(const Heads& in, const AttentionShape& shape);
Heads efficient_attention_backward(const Heads& in, const AttentionShape& shape, const Attended& result,
                                   const at::Tensor& dout);

// Flash attention for causal queries at the end of sequences in a KV cache. Sequence i has the used[i] keys
// from row starts[i] on. Both of those are int32, and `starts` has one more element for the end.
Attended flash_attention_to_cache(const Heads& in, const AttentionShape& shape, const at::Tensor& starts,
                                  const at::Tensor& used);

// Multiplies a by b in fp32 on the CPU, with oneDNN instead of MKL.
at::Tensor onednn_product(const at::Tensor& a, const at::Tensor& b);

}  // namespace strain::ops
