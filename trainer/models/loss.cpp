#include "trainer/models/loss.h"

#include "trainer/models/scope.h"
#include "trainer/ops/loss.h"

namespace strain {

LossResult mean_cross_entropy(const ModelOutput& output, Scope& scope) {
  const Batch& batch = scope.batch();
  const int64_t copies = batch.source.shared ? 1 : batch.sharing_ranks;
  const double scale =
      batch.has_labels ? batch.loss_scale / static_cast<double>(batch.step.labels * copies) : 0;
  return ops::head_loss(output.hidden, output.head, batch.labels, scale);
}

LossResult loss_and_hit_sums(const ModelOutput& output, Scope& scope) {
  const Batch& batch = scope.batch();
  return scope.over_all_rows(
      ops::head_scores(output.hidden, output.head, batch.labels, batch.has_labels ? 1 : 0));
}

at::Tensor classifier_logits(const ModelOutput& output) {
  return ops::linear(output.hidden, output.weights.linear(kClassifierHead)).to(at::kDouble);
}

LossResult next_token_logits(const ModelOutput& output, Scope& /*scope*/) {
  return ops::head_logits(output.hidden, output.head);
}

}  // namespace strain
