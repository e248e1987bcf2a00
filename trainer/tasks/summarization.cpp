// Summarization: an encoder-decoder learns to write one column of a record from another.
#include <array>

#include "runtime/error.h"
#include "trainer/data/columns/columns.h"
#include "trainer/data/files/column_names.h"
#include "trainer/io/unicode.h"
#include "trainer/metrics/rouge.h"
#include "trainer/tasks/tasks.h"
#include "trainer/tasks/text_to_text.h"

namespace strain {
namespace {

class SummarizationEncoder : public TextToTextEncoder {
 public:
  SummarizationEncoder(const Recipe& its_recipe, const Tokenizer& tokenizer)
      : TextToTextEncoder(its_recipe, tokenizer, {"summary", "summaries"}),
        text_{its_recipe.text_column, "--text_column"},
        summary_{its_recipe.summary_column, "--summary_column"} {}

  ReadingHints hints() const override {
    std::vector<std::string> columns{recipe.text_column, recipe.summary_column};
    std::erase(columns, "");
    return {columns};
  }

  std::string settings() const override {
    return fmt::format("summarization {:?} {:?} {}", recipe.text_column, recipe.summary_column,
                       text_settings());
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
    encode_texts(text, summary, result);
    return result;
  }

 private:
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

class Summarization : public TextToTextTask {
 public:
  Summarization() : TextToTextTask("summarization") {}

  std::vector<std::string_view> flags(const Recipe& recipe) const override {
    std::vector<std::string_view> all = TextToTextTask::flags(recipe);
    all.insert(all.end(), {"--text_column", "--summary_column"});
    return all;
  }

  Recipe recipe_for(const Selection& records, Recipe recipe) const override {
    for (const KnownColumns& known : kKnownColumns) {
      if (records.dataset_name.substr(records.dataset_name.find('/') + 1) != known.dataset) continue;
      if (recipe.text_column.empty()) recipe.text_column = known.text;
      if (recipe.summary_column.empty()) recipe.summary_column = known.summary;
    }
    return TextToTextTask::recipe_for(records, std::move(recipe));
  }

  std::unique_ptr<Encoder> encoder(const Recipe& recipe, const Tokenizer& tokenizer) const override {
    return std::make_unique<SummarizationEncoder>(recipe, tokenizer);
  }

  std::string remedy_for_no_examples(const Recipe& /*recipe*/) const override {
    return "Check the file, --text_column and --summary_column";
  }

 private:
  // ROUGE is in percent, as transformers reports it.
  std::vector<double> compare(std::string_view generated, std::string_view reference) const override {
    const Rouge overlap = rouge(one_sentence_a_line(generated), one_sentence_a_line(reference));
    return {100 * overlap.rouge1, 100 * overlap.rouge2, 100 * overlap.rougeL, 100 * overlap.rougeLsum};
  }

  Scores scores_of(std::span<const double> sums, double example_count) const override {
    return {{"rouge1", sums[0] / example_count},
            {"rouge2", sums[1] / example_count},
            {"rougeL", sums[2] / example_count},
            {"rougeLsum", sums[3] / example_count}};
  }
};

}  // namespace

const Task& summarization_task() {
  static const Summarization task;
  return task;
}

}  // namespace strain
