// A model ends at its hidden states. The caller chooses what is computed from them, by giving each batch a
// Loss.
#pragma once

#include <functional>
#include <variant>

#include "trainer/models/weights.h"
#include "trainer/ops/loss.h"

namespace strain {

class Scope;

// What a family's last block hands to the Loss.
struct ModelOutput {
  at::Tensor hidden;  // the final hidden states of the batch's predicting rows: [rows, hidden size]
  ops::Head head;     // the language-model head; a classifier's head is among the weights instead
  Weights weights;    // the last block's whole unit, to which a task may have added a head of its own
};

// In training, the result is this micro-batch's share of the step's loss. The shares of all micro-batches on
// all ranks are added up, so divide by a count in Batch::step to get a mean.
// - A tensor must be a scalar. It is multiplied for you by the loss scale, or by 0 if there are no labels.
// - A LossTerm is taken as it is, so it must include the loss scale.
//
// Ranks that share a micro-batch must all return the same tensor; see Scope::over_all_rows(). Their LossTerms
// are added up.
//
// In inference, the result is a tensor of any shape, which Inference::run() returns.
using LossResult = std::variant<at::Tensor, ops::LossTerm>;

// The scope gives the batch, and takes named sums such as metrics. A Loss runs once for each micro-batch.
using Loss = std::function<LossResult(const ModelOutput&, Scope&)>;

// For training: the cross-entropy, averaged over all labels of the step.
LossResult mean_cross_entropy(const ModelOutput& output, Scope& scope);

// For evaluation: fp64 [2], the batch's summed cross-entropy and its number of correctly predicted labels.
LossResult loss_and_hit_sums(const ModelOutput& output, Scope& scope);

// Returns a classifier's outputs, as fp64 [sequences, outputs].
at::Tensor classifier_logits(const ModelOutput& output);

// For generation: the logits, as [predicting rows, vocabulary].
LossResult next_token_logits(const ModelOutput& output, Scope& scope);

}  // namespace strain
