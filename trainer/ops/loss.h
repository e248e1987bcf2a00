#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

inline constexpr int64_t kMostLogits = int64_t{1} << 25;

// The logits of x are x transpose(weight) + bias, which may be left out.
struct Head {
  Weight weight, bias;
};

// The output head and its loss in one: `scale` times the summed cross-entropy of the logits, as an
// fp64 scalar. At most `most_logits` exist at a time, and their gradient is written over them.
//
// So the backward pass happens here already. The head's gradient must be a sum that is open, and the result
// must be the root of the graph.
at::Tensor head_loss(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale,
                     int64_t most_logits = kMostLogits);

// For evaluation, fp64 [2]: that loss, and `scale` times the number of labels that have the highest logit.
at::Tensor head_scores(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale);

}  // namespace strain::ops
