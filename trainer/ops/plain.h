// The fused ops as plain ATen expressions: what the kernels are checked against, and what takes the place of
// one that is switched off. Dropout here draws ATen's own masks, from a seed that the first row's key gives.
#pragma once

#include "trainer/kernels/activation.h"
#include "trainer/ops/attention.h"
#include "trainer/ops/weight.h"

namespace strain::ops::plain {

// Before ATen draws a mask: a block that is computed again for its backward pass must draw the same.
void seed(const Dropout& dropout, at::Device device);

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon);

at::Tensor layer_norm(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon);

// ops::rotate, or its inverse, outside autograd.
at::Tensor rotated(const at::Tensor& x, const at::Tensor& turns, int64_t heads, bool backward);

at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual = {});

at::Tensor activate(const at::Tensor& x, Activation activation, const Dropout& dropout);

// ops::shared_bias: what is added to the scores, in a shape that broadcasts to theirs.
at::Tensor score_offsets(const at::Tensor& bias, const AttentionShape& shape, at::ScalarType type);

// ops::masked_bias. Causal offsets need none, since padding comes last.
at::Tensor without_padding(const at::Tensor& offsets, const Sequences& keys);

// Flash attention where that serves. Otherwise it pads to the longest sequence: ATen's kernels take a learned
// bias or packed lengths, but not both.
at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape);

// Returns the rows' losses, as the kernel CrossEntropy gives them.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                         std::optional<float> gradient_scale);

}  // namespace strain::ops::plain
