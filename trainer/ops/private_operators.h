// What LibTorch offers only as private operators. This is the one file that names any.
#pragma once

#include "trainer/ops/attention.h"

namespace strain::ops {

// To be set where the GPU has flash attention: compute capability 8.0 and later.
void allow_flash_attention(bool allowed);

// Whether it serves self-attention without a bias, in this type and with heads of this width.
bool flash_serves(at::ScalarType type, int64_t head_width);

// Over packed sequences, with no padding. All are [rows, heads, head width].
at::Tensor flash_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                           const AttentionShape& shape);

// a b in fp32 on the CPU, by oneDNN instead of MKL.
at::Tensor onednn_product(const at::Tensor& a, const at::Tensor& b);

}  // namespace strain::ops
