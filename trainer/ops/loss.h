#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

inline constexpr int64_t kMostLogits = int64_t{1} << 25;

// The output head and its loss in one: `scale` times the summed cross-entropy of x transpose(head), as an
// fp64 scalar. At most `most_logits` exist at a time, and their gradient is written over them.
//
// So the backward pass happens here already. The head's gradient must be a sum that is open, and the result
// must be the root of the graph.
at::Tensor head_loss(const at::Tensor& x, const Weight& head, const at::Tensor& labels, double scale,
                     int64_t most_logits = kMostLogits);

}  // namespace strain::ops
