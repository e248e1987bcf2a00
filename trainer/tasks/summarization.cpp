// Summarization: an encoder-decoder learns to write one column of a record from another.
#include <array>

#include "runtime/error.h"
#include "trainer/data/columns/columns.h"
#include "trainer/data/files/column_names.h"
#include "trainer/generate/generate.h"
#include "trainer/io/unicode.h"
#include "trainer/kernels/random.h"
#include "trainer/metrics/rouge.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

class SummarizationEncoder : public Encoder {
 public:
  SummarizationEncoder(const Recipe& recipe, const Tokenizer& tokenizer)
      : recipe_(recipe),
        tokenizer_(tokenizer),
        text_{recipe.text_column, "--text_column"},
        summary_{recipe.summary_column, "--summary_column"} {}

  ReadingHints hints() const override {
    std::vector<std::string> columns{recipe_.text_column, recipe_.summary_column};
    std::erase(columns, "");
    return {columns};
  }

  std::string settings() const override {
    return fmt::format("summarization {:?} {:?} {:?} {} {}", recipe_.text_column, recipe_.summary_column,
                       recipe_.source_prefix, recipe_.max_source_length, recipe_.max_target_length);
  }

  std::optional<std::string> pick_columns(const Record& first) override {
    if (!text_.name.empty() && !summary_.name.empty()) return std::nullopt;
    const std::vector<std::string>& columns = first.columns;
    if (text_.name.empty() && !columns.empty()) text_.name = columns[0];
    if (summary_.name.empty() && columns.size() > 1) summary_.name = columns[1];
    if (columns.size() < 2 || first.find(text_.name) == first.find(summary_.name)) {
      throw Error(
          "a text column and a summary column are needed; the record has {}. Set --text_column and "
          "--summary_column.",
          listed(columns));
    }
    return fmt::format("texts are from column {}, summaries from {}", in_quotes(text_.name),
                       in_quotes(summary_.name));
  }

  Encoded encode(const Record& record) const override {
    Encoded result;
    const std::string text = text_.read(record, result.record_notes).value_or("");
    const std::string summary = summary_.read(record, result.record_notes).value_or("");
    const auto tokens_of = [&](const std::string& words, int64_t limit, const char* what, const char* flag) {
      Encoding encoding = tokenizer_.encode_truncated(words, limit);
      if (encoding.ids.empty())
        throw Error("a text gives no tokens. Use a tokenizer that adds an end token.");
      if (encoding.was_truncated)
        result.record_notes.push_back({"cut", fmt::format("{} to {} tokens ({})", what, limit, flag)});
      return std::move(encoding.ids);
    };
    if (without_leading_space(text).empty() || without_leading_space(summary).empty()) {
      result.record_notes.push_back({kLeftOut, "records for an empty text or summary"});
      return result;
    }
    result.examples.push_back(
        {tokens_of(recipe_.source_prefix + text, recipe_.max_source_length, "texts", "--max_source_length"),
         tokens_of(summary, recipe_.max_target_length, "summaries",
                   recipe_.val_max_target_length ? "--val_max_target_length" : "--max_target_length")});
    return result;
  }

 private:
  Recipe recipe_;
  const Tokenizer& tokenizer_;
  TextColumn text_;
  TextColumn summary_;
};

// The first two columns of these well-known data sets are not the text and its summary.
struct KnownColumns {
  std::string_view dataset, text, summary;
};
constexpr std::array<KnownColumns, 4> kKnownColumns{{{"samsum", "dialogue", "summary"},
                                                     {"dialogsum", "dialogue", "summary"},
                                                     {"pn_summary", "article", "summary"},
                                                     {"thaisum", "body", "summary"}}};

class Summarization : public Task {
 public:
  Summarization() : Task({.name = "summarization", .generates_text = true}, ModelKind::kEncoderDecoder) {}

  std::vector<std::string_view> flags(const Recipe& /*recipe*/) const override {
    return {"--text_column",       "--summary_column",    "--source_prefix",
            "--max_source_length", "--max_target_length", "--val_max_target_length"};
  }

  void check(const Recipe& recipe) const override {
    if (!recipe.max_seq_length) return;
    throw Error(
        "--max_seq_length is not for summarization. Give --max_source_length and --max_target_length.");
  }

  std::optional<int64_t> sequence_length(const Recipe& /*recipe*/, std::optional<int64_t> /*positions*/,
                                         std::optional<int64_t> /*model_max_length*/) const override {
    return std::nullopt;
  }

  Recipe recipe_for(const Selection& records, Recipe recipe) const override {
    for (const KnownColumns& known : kKnownColumns) {
      if (records.dataset_name.substr(records.dataset_name.find('/') + 1) != known.dataset) continue;
      if (recipe.text_column.empty()) recipe.text_column = known.text;
      if (recipe.summary_column.empty()) recipe.summary_column = known.summary;
    }
    if (!records.is_held_out) recipe.val_max_target_length.reset();
    recipe.max_target_length = recipe.val_max_target_length.value_or(recipe.max_target_length);
    return recipe;
  }

  std::unique_ptr<Encoder> encoder(const Recipe& recipe, const Tokenizer& tokenizer) const override {
    return std::make_unique<SummarizationEncoder>(recipe, tokenizer);
  }

  std::string remedy_for_no_examples(const Recipe& /*recipe*/) const override {
    return "Check the file, --text_column and --summary_column";
  }

  std::string describe(const Recipe& recipe) const override {
    return fmt::format("{} + {} tokens, prefix \"{}\"", recipe.max_source_length, recipe.max_target_length,
                       recipe.source_prefix);
  }

  // The default length is that of transformers' run_summarization.py. It counts the start token.
  std::optional<DecodingChoices> decoding_choices(const Recipe& recipe,
                                                  const EvaluationFlags& flags) const override {
    if (flags.predict_with_generate != true) return std::nullopt;
    DecodingChoices choices = flags.decoding;
    choices.max_length = choices.max_length.value_or(
        std::max<int64_t>(2, recipe.val_max_target_length.value_or(recipe.max_target_length)));
    return choices;
  }

  // The scores are means over the examples. ROUGE is in percent, as transformers reports it.
  Scores score_generated(const EvaluationPass& pass, const Decoding& decoding,
                         const Tokenizer& tokenizer) const override {
    constexpr std::array kNames{"rouge1", "rouge2", "rougeL", "rougeLsum", "gen_len"};
    std::array<double, kNames.size()> sums{};
    const auto text_of = [&](std::span<const int32_t> ids) {
      return one_sentence_a_line(tokenizer.readable(ids));
    };
    pass.for_each_batch([&](std::span<const int64_t> records) {
      TokenLists sources, references;
      std::vector<uint64_t> sampling_keys;
      for (const int64_t record : records) {
        Example example = pass.data.example(record, pass.seed);
        sources.push_back(std::move(example.source));
        references.push_back(std::move(example.target));
        sampling_keys.push_back(derive(pass.seed, record));
      }
      const TokenLists summaries = continue_prompts(pass.inference, decoding, sources, sampling_keys);
      for (size_t i = 0; i < summaries.size(); ++i) {
        const Rouge overlap = rouge(text_of(summaries[i]), text_of(references[i]));
        const std::array terms{100 * overlap.rouge1, 100 * overlap.rouge2, 100 * overlap.rougeL,
                               100 * overlap.rougeLsum, static_cast<double>(summaries[i].size())};
        std::ranges::transform(sums, terms, sums.begin(), std::plus());
      }
    });
    const std::vector<double> totals = pass.inference.sum(sums);
    Scores scores;
    for (size_t i = 0; i < kNames.size(); ++i)
      scores.emplace_back(kNames[i], totals[i] / static_cast<double>(pass.example_count));
    return scores;
  }
};

}  // namespace

const Task& summarization_task() {
  static const Summarization task;
  return task;
}

}  // namespace strain
