// The way into and out of a GEMM with a padded weight. Both functions are differentiable. They copy only
// where that side of the weight has padding, which takes a model whose own width, or that of its attention,
// is not a multiple of 8. A feed-forward layer's and a vocabulary's padding needs neither.
#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

// x, with a column of zeros for each column of the weight's padding.
at::Tensor pad_input(const at::Tensor& x, const Weight& weight);

// A product with the weight, without the columns that come from its padding.
at::Tensor unpad_output(const at::Tensor& y, const Weight& weight);

}  // namespace strain::ops
