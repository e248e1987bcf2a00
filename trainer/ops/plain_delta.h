// The gated delta net's ops as plain ATen expressions, as plain.h has the others. They compute in fp32, or in
// fp64 if they are given that.
#pragma once

#include <utility>

#include "trainer/ops/delta_rule.h"

namespace strain::ops::plain {

at::Tensor causal_convolution(const at::Tensor& x, const Weight& weight, const Sequences& sequences);
at::Tensor convolution_step(const at::Tensor& x, const Weight& weight, const at::Tensor& history);

// Takes one token of each sequence, after the convolution. Returns its output and the new states.
std::pair<at::Tensor, at::Tensor> delta_step(const at::Tensor& input, const at::Tensor& gates,
                                             const DeltaHeads& heads, const at::Tensor& states);

// Goes token by token. It saves a state for each, so it serves only as an oracle.
at::Tensor gated_delta_rule(const DeltaInputs& inputs, const DeltaHeads& heads, const Sequences& sequences);

// For each of a batch of square matrices, returns the inverse of I + L, where L is its part below the
// diagonal. Their size must be a power of two.
at::Tensor inverted_unit_triangles(const at::Tensor& matrices);

}  // namespace strain::ops::plain
