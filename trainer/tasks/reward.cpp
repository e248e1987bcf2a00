// Reward modelling: a classifier with one output learns to score the chosen answer of a pair above the
// rejected one. The loss is Bradley and Terry's, as in TRL's RewardTrainer.
#include <ATen/ops/softplus.h>
#include <fmt/core.h>

#include "trainer/data/labeler.h"
#include "trainer/models/scope.h"
#include "trainer/tasks/pair_encoder.h"
#include "trainer/tasks/preview.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

// An example's one value is its margin.
class RewardEncoder : public PairEncoder {
 public:
  using PairEncoder::PairEncoder;

  // Cutting a pair could remove all that tells its answers apart, so one that is too long is left out.
  Encoded encode(const Record& record) const override {
    Encoded result;
    const PreferencePair pair = pair_of(record, recipe_.ignore_columns, /*reads_margin=*/true);
    Example example = joined(whole_ids(pair, result));
    if (std::ranges::max(example.lengths) > limit_) {
      result.record_notes.push_back(
          {kLeftOut, fmt::format("pairs of more than {} tokens (--max_length)", limit_)});
      return result;
    }
    example.values = {static_cast<float>(pair.margin.value_or(0))};
    result.examples.push_back(std::move(example));
    return result;
  }
};

at::Tensor reward_loss(const ModelOutput& output, Scope& scope, double centering) {
  const Batch& batch = scope.batch();
  const auto share = [&](const at::Tensor& values) {
    return values.sum().div(static_cast<double>(batch.step.records));
  };
  const at::Tensor rewards = classifier_logits(output).reshape({-1, 2});
  const at::Tensor lead = rewards.select(1, 0).sub(rewards.select(1, 1));
  scope.add_sum("accuracy", share(lead.gt(0).to(at::kDouble)));
  scope.add_sum("margin", share(lead.detach()));
  scope.add_sum("mean_reward", share(rewards.detach()).div(2));

  std::vector<float> margins(batch.examples.size());
  std::ranges::transform(batch.examples, margins.begin(), [](const Example& each) { return each.values[0]; });
  const at::Tensor losses = at::softplus(upload(margins, lead.device()).sub(lead));
  return share(centering == 0 ? losses : losses.add(rewards.sum(1).square(), centering));
}

class Reward : public Task {
 public:
  Reward()
      : Task({.name = "reward",
              .renders_chat = true,
              .classifies = true,
              .sequences_per_example = 2,
              .learning_rate = 1e-4},
             ModelKind::kDecoder) {}

  std::vector<std::string_view> flags(const Recipe& /*recipe*/) const override {
    return {"--chat_template_date", "--ignore_columns", "--center_rewards_coefficient", "--disable_dropout"};
  }

  std::unique_ptr<Encoder> encoder(const Recipe& recipe, const Tokenizer& tokenizer) const override {
    return std::make_unique<RewardEncoder>(recipe, tokenizer);
  }

  std::unique_ptr<Labeler> labeler(const Recipe& /*recipe*/, const Tokenizer& /*tokenizer*/) const override {
    return std::make_unique<WholeExampleLabeler>();
  }

  std::string remedy_for_no_examples(const Recipe& /*recipe*/) const override {
    return "Check the file, or raise --max_length";
  }

  Loss loss(const LossContext& context) const override {
    return [centering = context.recipe.pairs.center_rewards_coefficient](
               const ModelOutput& output, Scope& scope) { return reward_loss(output, scope, centering); };
  }

  std::vector<std::string> metric_names(const Model& /*model*/) const override {
    return {"accuracy", "margin", "mean_reward"};
  }

  NamedTexts loss_settings(const Recipe& recipe) const override {
    return {{"center_rewards_coefficient", fmt::format("{}", recipe.pairs.center_rewards_coefficient)},
            {"disable_dropout", fmt::format("{}", recipe.pairs.disable_dropout)}};
  }

  bool uses_dropout(const Recipe& recipe) const override { return !recipe.pairs.disable_dropout; }
  Scores score(const EvaluationPass& pass) const override { return score_as_in_training(pass); }

  std::optional<std::string> preview(const Example& example, const PreviewStyle& style) const override {
    if (style.json) {
      return ExactJson{
          {"input_ids", example.source}, {"seq_lengths", example.lengths}, {"margin", example.values[0]}}
          .dump();
    }
    const std::span<const int32_t> ids = example.source;
    return fmt::format("--- chosen{}:\n{}\n--- rejected:\n{}",
                       example.values[0] == 0 ? "" : fmt::format(", by a margin of {}", example.values[0]),
                       pooled_text(ids.first(example.lengths[0]), style),
                       pooled_text(ids.last(example.lengths[1]), style));
  }
};

}  // namespace

const Task& reward_task() {
  static const Reward task;
  return task;
}

}  // namespace strain
