// Direct preference optimization: a decoder learns to favour the chosen answer of a pair over the rejected
// one, more than the model that the run began with does.
#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/error.h"
#include "trainer/data/labeler.h"
#include "trainer/io/unicode.h"
#include "trainer/tasks/dpo_loss.h"
#include "trainer/tasks/pair_encoder.h"
#include "trainer/tasks/preview.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

class DpoEncoder : public PairEncoder {
 public:
  using PairEncoder::PairEncoder;

  Encoded encode(const Record& record) const override {
    Encoded result;
    const PreferencePair pair = pair_of(record, recipe_.ignore_columns, /*reads_margin=*/false);
    std::array<Ids, 2> sequences = whole_ids(pair, result);
    int64_t prompt_length = shared_length(prompt_ids(pair), sequences, result);

    if (const auto most = recipe_.pairs.max_prompt_length; most && prompt_length > *most) {
      for (Ids& ids : sequences) ids.erase(ids.begin(), ids.begin() + (prompt_length - *most));
      prompt_length = *most;
      result.record_notes.push_back(
          {"cut the start of", fmt::format("prompts to leave {} tokens (--max_prompt_length)", *most)});
    }
    if (!recipe_.pairs.keeps_end && prompt_length >= limit_) {
      result.record_notes.push_back(
          {kLeftOut, fmt::format("pairs whose prompt alone fills {} tokens (--max_length)", limit_)});
      return result;
    }
    if (std::max(std::ssize(sequences[0]), std::ssize(sequences[1])) > limit_)
      result.record_notes.push_back({"cut", fmt::format("pairs to {} tokens (--max_length)", limit_)});
    result.examples.push_back(labelled(std::move(sequences), prompt_length));
    return result;
  }

 private:
  // The prompt's last tokens may be others once an answer follows. As in TRL, they then count as the
  // answer's.
  static int64_t shared_length(const Ids& prompt, const std::array<Ids, 2>& sequences, Encoded& result) {
    int64_t length = std::ssize(prompt);
    for (const Ids& ids : sequences)
      length = std::min<int64_t>(length, std::ranges::mismatch(prompt, ids).in1 - prompt.begin());
    if (length < std::ssize(prompt)) {
      result.record_notes.push_back(
          {"began the answer within the prompt, whose last tokens change when the answer follows, in",
           "pairs"});
    }
    return length;
  }

  // Cuts each sequence to the limit, and labels the positions that predict an answer's tokens.
  Example labelled(std::array<Ids, 2> sequences, int64_t prompt_length) const {
    Ids labels;
    std::vector<float> answer_lengths;
    for (Ids& ids : sequences) {
      const int64_t excess = std::max<int64_t>(std::ssize(ids) - limit_, 0);
      const int64_t first = recipe_.pairs.keeps_end ? excess : 0;
      ids = Ids(ids.begin() + first, ids.end() - (excess - first));
      const int64_t answer_start = std::max<int64_t>(prompt_length - first, 0);
      for (int64_t next = 1; next <= std::ssize(ids); ++next)
        labels.push_back(next >= answer_start && next < std::ssize(ids) ? ids[next] : kNoLabel);
      answer_lengths.push_back(static_cast<float>(std::max<int64_t>(std::ssize(ids) - answer_start, 1)));
    }
    Example example = joined(sequences);
    example.labels = std::move(labels);
    example.values = std::move(answer_lengths);
    return example;
  }
};

// Only the chosen answer's labels count, since the loss "sft" is a mean over those.
class ChosenLabeler : public Labeler {
 public:
  int64_t candidates(const Example& stored) const override {
    return stored.lengths[0] -
           std::ranges::count(std::span(stored.labels).first(stored.lengths[0]), kNoLabel);
  }
};

class Dpo : public Task {
 public:
  Dpo()
      : Task({.name = "dpo",
              .renders_chat = true,
              .balances_experts = true,
              .sequences_per_example = 2,
              .learning_rate = 1e-6},
             ModelKind::kDecoder) {}

  std::vector<std::string_view> flags(const Recipe& /*recipe*/) const override {
    return {"--chat_template_date", "--ignore_columns",  "--beta",
            "--loss_type",          "--loss_weights",    "--max_prompt_length",
            "--truncation_mode",    "--disable_dropout", "--ref_model_name_or_path"};
  }

  void check(const Recipe& recipe) const override {
    const PairSettings settings = with_default_losses(recipe.pairs);
    for (const std::string& type : settings.loss_types) {
      if (std::ranges::count(kDpoLossTypes, type) > 0) continue;
      throw Error("--loss_type {} is not supported. The choices for --task dpo are {}.", excerpt(type),
                  fmt::join(kDpoLossTypes, ", "));
    }
    if (settings.loss_weights.size() == settings.loss_types.size()) return;
    throw Error("--loss_weights has {} values, and --loss_type has {}. Give one weight for each loss.",
                settings.loss_weights.size(), settings.loss_types.size());
  }

  std::unique_ptr<Encoder> encoder(const Recipe& recipe, const Tokenizer& tokenizer) const override {
    return std::make_unique<DpoEncoder>(recipe, tokenizer);
  }

  std::unique_ptr<Labeler> labeler(const Recipe& /*recipe*/, const Tokenizer& /*tokenizer*/) const override {
    return std::make_unique<ChosenLabeler>();
  }

  std::string remedy_for_no_examples(const Recipe& /*recipe*/) const override {
    return "Check the file, raise --max_length, or give --max_prompt_length";
  }

  Loss loss(const LossContext& context) const override {
    return dpo_loss(context.recipe.pairs, *context.reference);
  }

  std::vector<std::string> metric_names(const Model& /*model*/) const override {
    return {kDpoMetrics.begin(), kDpoMetrics.end()};
  }

  NamedTexts loss_settings(const Recipe& recipe) const override {
    const PairSettings settings = with_default_losses(recipe.pairs);
    return {{"beta", fmt::format("{}", settings.beta)},
            {"loss_type", fmt::format("{}", fmt::join(settings.loss_types, " "))},
            {"loss_weights", fmt::format("{}", fmt::join(settings.loss_weights, " "))},
            {"disable_dropout", fmt::format("{}", settings.disable_dropout)}};
  }

  bool uses_dropout(const Recipe& recipe) const override { return !recipe.pairs.disable_dropout; }
  Loss reference_loss() const override { return answer_log_probabilities; }
  Scores score(const EvaluationPass& pass) const override { return score_as_in_training(pass); }

  std::optional<std::string> preview(const Example& example, const PreviewStyle& style) const override {
    if (style.json) return std::nullopt;
    const auto answer = [&](int64_t first, int64_t length) {
      LabelledExample one{{example.source.begin() + first, example.source.begin() + first + length},
                          {kNoLabel}};
      std::copy_n(example.labels.begin() + first, length - 1, std::back_inserter(one.labels));
      return marked_text(one, style.tokenizer, style.marks);
    };
    return fmt::format("--- chosen:\n{}\n--- rejected:\n{}", answer(0, example.lengths[0]),
                       answer(example.lengths[0], example.lengths[1]));
  }
};

}  // namespace

const Task& dpo_task() {
  static const Dpo task;
  return task;
}

}  // namespace strain
