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

// Call this with true if the GPU has ATen's grouped GEMM, which needs compute capability 9.x or 10.x.
void allow_grouped_gemm(bool allowed);

// Returns whether grouped_gemm() is one kernel for operands of this type and this many groups. Otherwise ATen
// would wait for the device, and then loop over the groups.
bool grouped_gemm_serves(at::ScalarType type, int64_t groups);

// Group i ends at ends[i], which is int32. If b is [groups, depth, columns], the groups are ranges of a's
// rows. If b is a matrix they are ranges of the depth, and the result is [groups, rows, columns]; then a
// group may be empty or of any size only if a is column-major and b row-major.
at::Tensor grouped_gemm(const at::Tensor& a, const at::Tensor& b, const at::Tensor& ends);

// Multiplies a by b in fp32 on the CPU, with oneDNN instead of MKL.
at::Tensor onednn_product(const at::Tensor& a, const at::Tensor& b);

}  // namespace strain::ops
