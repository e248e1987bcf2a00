// Adapts activations to a GEMM with a padded weight. Both functions are differentiable. They copy only if
// that side of the weight has padding, which happens when the hidden size or the attention's width is not a
// multiple of 8. The padding of an intermediate size or of a vocabulary needs neither function.
#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

// Returns x with a column of zeros for each column of the weight's padding.
at::Tensor pad_input(const at::Tensor& x, const Weight& weight);

// Takes the result of a GEMM with the weight, and removes the columns that come from its padding.
at::Tensor unpad_output(const at::Tensor& y, const Weight& weight);

}  // namespace strain::ops
