#include "trainer/tasks/dpo_loss.h"

#include <ATen/ops/softplus.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <bit>

#include "trainer/models/scope.h"
#include "trainer/ops/loss.h"

namespace strain {
namespace {

// These are fp64 [pairs, 2], with the chosen answer's column first.
struct AnswerScores {
  at::Tensor log_probabilities;
  at::Tensor log_ratios;  // relative to the reference
};

at::Tensor chosen_minus_rejected(const at::Tensor& pairs) {
  return pairs.select(1, 0).sub(pairs.select(1, 1));
}

at::Tensor reference_values(const Batch& batch, const Reference& reference, at::Device device) {
  std::vector<int64_t> bits;
  for (const Example& example : batch.examples) {
    for (const double value : reference.of(example)) bits.push_back(std::bit_cast<int64_t>(value));
  }
  return upload(bits, device).view(at::kDouble).view({-1, 2});
}

at::Tensor answer_lengths(const Batch& batch, at::Device device) {
  std::vector<float> lengths;
  for (const Example& example : batch.examples)
    lengths.insert(lengths.end(), example.values.begin(), example.values.end());
  return upload(lengths, device).view({-1, 2});
}

// Returns this batch's share of one loss.
at::Tensor loss_share(std::string_view type, const AnswerScores& scores, double beta, const Batch& batch) {
  if (type == "sft")
    return scores.log_probabilities.select(1, 0).sum().div(-static_cast<double>(batch.step.labels));
  at::Tensor losses;
  if (type == "sigmoid") {
    losses = at::softplus(chosen_minus_rejected(scores.log_ratios).mul(-beta));
  } else if (type == "hinge") {
    losses = chosen_minus_rejected(scores.log_ratios).mul(-beta).add(1).relu();
  } else if (type == "ipo") {
    const at::Tensor per_token = scores.log_ratios.div(answer_lengths(batch, scores.log_ratios.device()));
    losses = chosen_minus_rejected(per_token).sub(1 / (2 * beta)).square();
  } else {
    TORCH_CHECK(type == "apo_zero", "there is no loss ", type);
    losses = chosen_minus_rejected(scores.log_ratios.mul(beta).sigmoid()).neg().add(1);
  }
  return losses.sum().div(static_cast<double>(batch.step.records));
}

void add_dpo_metrics(Scope& scope, const AnswerScores& scores, double beta) {
  const at::Tensor rewards = scores.log_ratios.detach().mul(beta), margins = chosen_minus_rejected(rewards);
  const at::Tensor log_probabilities = scores.log_probabilities.detach();
  const at::Tensor shares =
      at::stack({rewards.select(1, 0), rewards.select(1, 1), margins.gt(0).to(at::kDouble), margins,
                 log_probabilities.select(1, 0), log_probabilities.select(1, 1)})
          .sum(1)
          .div_(static_cast<double>(scope.batch().step.records));
  for (int64_t i = 0; i < std::ssize(kDpoMetrics); ++i) scope.add_sum(kDpoMetrics.at(i), shares[i]);
}

}  // namespace

PairSettings with_default_losses(PairSettings settings) {
  if (settings.loss_types.empty()) settings.loss_types = {"sigmoid"};
  if (settings.loss_weights.empty()) settings.loss_weights.assign(settings.loss_types.size(), 1);
  return settings;
}

// Each token gets a cell of its own in a padded matrix. Adding the tokens straight into their answer's sum
// would leave the order to a GPU's atomic additions, and the model would then differ from its own reference.
at::Tensor answer_log_probabilities(const ModelOutput& output, Scope& scope) {
  const Batch& batch = scope.batch();
  const Sequences& sequences = batch.source.sequences;
  std::vector<int64_t> cells;
  const auto [first_row, row_count] = batch.source.held();
  int64_t sequence = 0, row = 0;
  for (const Example& example : batch.examples) {
    auto label = example.labels.begin();
    for (const int64_t length : example.lengths) {
      for (int64_t position = 0; position < length; ++position) {
        const bool is_held = row >= first_row && row < first_row + row_count;
        ++row;
        if (*label++ != kNoLabel && is_held) cells.push_back(sequence * sequences.longest() + position);
      }
      ++sequence;
    }
  }
  at::Tensor tokens = ops::label_log_probabilities(output.hidden, output.head, batch.labels);
  // A rank may hold only rows of prompts, and then has one dummy label.
  if (!batch.has_labels) {
    cells = {0};
    tokens = tokens.mul(0);
  }
  return scope.over_all_rows(tokens.new_zeros({sequences.count() * sequences.longest()})
                                 .index_add(0, upload(cells, tokens.device()), tokens)
                                 .view({-1, 2, sequences.longest()})
                                 .sum(2));
}

Loss dpo_loss(const PairSettings& settings, const Reference& reference) {
  return [full = with_default_losses(settings), &reference](const ModelOutput& output,
                                                            Scope& scope) -> LossResult {
    const Batch& batch = scope.batch();
    const at::Tensor own = answer_log_probabilities(output, scope);
    const AnswerScores scores{own, own.sub(reference_values(batch, reference, own.device()))};
    add_dpo_metrics(scope, scores, full.beta);
    at::Tensor total;
    for (size_t i = 0; i < full.loss_types.size(); ++i) {
      const at::Tensor term =
          loss_share(full.loss_types[i], scores, full.beta, batch).mul(full.loss_weights[i]);
      total = total.defined() ? total.add(term) : term;
    }
    return total;
  };
}

}  // namespace strain
