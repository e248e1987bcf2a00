// The output head, fused with what is computed from its logits. Only a chunk of rows has logits at any time.
// In each function `x` is [rows, hidden size], and `labels` is int64 [rows].
#pragma once

#include <algorithm>
#include <optional>

#include "trainer/ops/autograd.h"

namespace strain::ops {

struct Head {
  Linear layer;
  float soft_cap = 0;  // unless it is 0, each logit z becomes soft_cap x tanh(z / soft_cap)
};

// Returns the number of rows in a chunk. Each chunk reads the whole head and its gradient, so a chunk has at
// least as many logits as the head has weights.
constexpr int64_t head_chunk_rows(int64_t vocabulary, int64_t width) {
  return std::max((int64_t{1} << 25) / vocabulary, width);
}

// A frozen head has no gradient to read and write, so training takes smaller chunks. This many rows still
// keep a GPU's GEMMs bound by arithmetic.
constexpr int64_t frozen_head_chunk_rows(int64_t vocabulary, int64_t width) {
  return head_chunk_rows(vocabulary, std::min<int64_t>(width, 1024));
}

// Returns `scale` times the summed cross-entropy, in fp64. The head's gradient must accumulate.
//
// This is the fast path. It computes the logits only once, because it adds to the head's gradient right away.
// That is only correct if the result enters the loss unchanged, which is why it is a LossTerm and not a
// tensor.
LossTerm head_loss(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale,
                   std::optional<int64_t> chunk_rows = {});

// Returns the log-probability of each row's label, as fp64 [rows]. Any function of the result can be
// differentiated, since the backward pass computes the logits again. The head's gradient must accumulate.
at::Tensor label_log_probabilities(const at::Tensor& x, const Head& head, const at::Tensor& labels,
                                   std::optional<int64_t> chunk_rows = {});

// Returns fp64 [2], with no gradient: the summed cross-entropy, and the number of labels that have their
// row's highest logit. Both are multiplied by `scale`.
at::Tensor head_scores(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale);

// Returns all the logits at once, for generation.
at::Tensor head_logits(const at::Tensor& x, const Head& head);

}  // namespace strain::ops
