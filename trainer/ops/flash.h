// Flash attention over packed sequences, with no padding. LibTorch offers that only as a private operator,
// and this is the one file that names one.
#pragma once

#include "trainer/ops/attention.h"

namespace strain::ops {

// To be set where the GPU has the kernel: compute capability 8.0 and later.
void allow_flash_attention(bool allowed);

// Whether it serves self-attention without a bias, in this type and with heads of this width.
bool flash_serves(at::ScalarType type, int64_t head_width);

// All are [rows, heads, head width].
at::Tensor flash_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                           const AttentionShape& shape);

}  // namespace strain::ops
