#pragma once

#include <algorithm>
#include <optional>

#include "trainer/ops/weight.h"

namespace strain::ops {

// How many rows have their logits at one time. Each chunk passes over the head and its gradient, so it has at
// least as many logits as the head has weights.
constexpr int64_t head_chunk_rows(int64_t vocabulary, int64_t width) {
  return std::max((int64_t{1} << 25) / vocabulary, width);
}

// The logits of x are x transpose(weight) + bias, which may be left out.
struct Head {
  Weight weight, bias;
};

// The output head and its loss in one: `scale` times the summed cross-entropy of the logits, as an
// fp64 scalar. The logits exist a chunk of rows at a time, and their gradient is written over them.
//
// So the backward pass happens here already. The head's gradient must be a sum that is open, and the result
// must be the root of the graph.
at::Tensor head_loss(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale,
                     std::optional<int64_t> chunk_rows = {});

// For evaluation, fp64 [2]: that loss, and `scale` times the number of labels that have the highest logit.
at::Tensor head_scores(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale);

}  // namespace strain::ops
