// The fused ops as plain ATen expressions. The kernels are checked against these, and one of these runs in
// place of a kernel that is switched off. Dropout here draws ATen's own masks, seeded by the first row's key.
#pragma once

#include "trainer/kernels/activation.h"
#include "trainer/ops/attention.h"
#include "trainer/ops/weight.h"

namespace strain::ops::plain {

// Seeds ATen's generator before it draws a mask, so that a recomputed block draws the same one.
void seed(const Dropout& dropout, at::Device device);

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon, float offset = 0);

at::Tensor layer_norm(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon);

// Computes ops::rotate, or its inverse if `backward` is set, outside autograd.
at::Tensor rotated(const at::Tensor& x, const at::Tensor& cos_sin, int64_t heads, int64_t head_width,
                   bool backward);

at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual = {});

at::Tensor activate(const at::Tensor& x, Activation activation, const Dropout& dropout);

// Implements ops::shared_bias. It returns what is added to the scores, in a shape that broadcasts to theirs.
at::Tensor score_offsets(const at::Tensor& bias, const AttentionShape& shape, at::ScalarType type);

// Implements ops::masked_bias. Causal offsets do not need it, because the padding comes last.
at::Tensor without_padding(const at::Tensor& offsets, const Sequences& keys);

// Uses the method that attention_method() chooses.
at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape);

// Returns each row's loss. Like the CrossEntropy kernel, it overwrites the logits with their scaled gradient
// if it is given a scale.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                         std::optional<float> gradient_scale, float soft_cap);

}  // namespace strain::ops::plain
