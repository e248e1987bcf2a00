// Self-attention over packed sequences with cuDNN, which is the fastest kernel on Hopper GPUs.
#pragma once

#include "trainer/kernels/cudnn/attention.h"
#include "trainer/ops/attention.h"

namespace strain::ops {

// Call this with the module's entry point if the GPU gains from cuDNN.
void allow_cudnn_attention(cudnn::AttentionPlan::Make* make_plan);

// cuDNN needs a head's width to be a multiple of this, or it takes a much larger workspace.
inline constexpr int64_t kCudnnHeadAlignment = 16;

// Returns whether cuDNN is to do self-attention without a bias, in this type and with heads of this width.
bool cudnn_serves(at::ScalarType type, int64_t head_width, const AttentionShape& shape);

// Each row of `qkv` holds its queries, keys and values. The result is [rows, heads x head width].
at::Tensor cudnn_attention(const at::Tensor& qkv, const AttentionShape& shape);

}  // namespace strain::ops
