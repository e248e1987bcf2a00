// The fused ops as plain ATen expressions. These are what a GPU runs, and what the CPU kernels are tested
// against. Dropout here draws ATen's own masks, from a seed that the first row's key gives.
#pragma once

#include "trainer/kernels/activation.h"
#include "trainer/ops/attention.h"
#include "trainer/ops/weight.h"

namespace strain::ops::plain {

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon);

at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual = {});

at::Tensor activate(const at::Tensor& x, Activation activation, const Dropout& dropout);

// Pads to the longest sequence: ATen's kernels take a learned bias or packed lengths, but not both.
at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape);

// As cpu::cross_entropy, with the sum as a scalar tensor.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                         std::optional<float> gradient_scale);

}  // namespace strain::ops::plain
