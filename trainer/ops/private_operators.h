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
