#include "trainer/models/scope.h"

#include <ATen/ops/cat.h>

#include <cmath>

namespace strain {

float usual_scale(int64_t head_width) { return static_cast<float>(1 / std::sqrt(head_width)); }

Dropout Scope::dropout(float rate) { return tokens_.dropout_keys.at(rate, (block_ << 8) + sites_++); }

at::Tensor Scope::shared_bias(const at::Tensor& bias, bool causal, at::ScalarType type) const {
  return ops::shared_bias(bias, {.queries = &tokens_.sequences, .keys = &keys(), .causal = causal}, type);
}

at::Tensor Scope::self_attention(ops::AttentionInputs inputs, ops::AttentionShape shape) const {
  shape.queries = &tokens_.sequences;
  shape.keys = &keys();
  if (past() != nullptr) {
    const int64_t width = inputs.queries.size(1) / (shape.group + 2) * shape.group;
    const at::Tensor latest = inputs.queries.slice(1, width);
    at::Tensor& kept = past()->own[block_];
    kept = kept.defined() ? at::cat({kept, latest}).index_select(0, past()->order) : latest.contiguous();
    inputs.queries = inputs.queries.slice(1, 0, width);
    inputs.keys_values = kept;
  }
  return ops::attention(inputs, shape);
}

at::Tensor Scope::cross_attention(const at::Tensor& queries, const std::function<at::Tensor()>& keys_values,
                                  ops::AttentionShape shape) const {
  shape.queries = past() != nullptr ? &past()->by_prompt : &tokens_.sequences;
  shape.keys = &batch_.source.sequences;
  if (past() == nullptr) return ops::attention({queries, keys_values()}, shape);
  at::Tensor& kept = past()->crossed[block_];
  if (!kept.defined()) kept = keys_values();
  return ops::attention({queries, kept}, shape);
}

at::Tensor Scope::predicting(const at::Tensor& x) const {
  return batch_.predicting_rows.defined() ? x.index_select(0, batch_.predicting_rows) : x;
}

at::Tensor Scope::predict(const at::Tensor& x, const ops::Head& head) const {
  if (batch_.goal == Goal::kLoss) return ops::head_loss(x, head, batch_.labels, batch_.loss_scale);
  if (batch_.goal == Goal::kScores) return ops::head_scores(x, head, batch_.labels, batch_.loss_scale);
  return ops::linear(x, head.weight, head.bias);
}

}  // namespace strain
