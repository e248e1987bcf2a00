#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/tasks/columns.h"
#include "trainer/io/unicode.h"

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
    const std::string text = text_.read(record, result.remarks).value_or("");
    const std::string summary = summary_.read(record, result.remarks).value_or("");
    const auto tokens_of = [&](const std::string& words, int64_t limit, const char* what, const char* flag) {
      Encoding encoding = tokenizer_.encode_within(words, limit);
      if (encoding.ids.empty())
        throw Error("a text comes to no tokens. Use a tokenizer that adds an end token.");
      if (encoding.was_cut)
        result.remarks.push_back({"cut", fmt::format("{} to {} tokens ({})", what, limit, flag)});
      return std::move(encoding.ids);
    };
    if (without_leading_space(text).empty() || without_leading_space(summary).empty()) {
      result.remarks.push_back({kLeftOut, "records for an empty text or summary"});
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

}  // namespace

std::unique_ptr<Encoder> summarization_encoder(const Recipe& recipe, const Tokenizer& tokenizer) {
  return std::make_unique<SummarizationEncoder>(recipe, tokenizer);
}

}  // namespace strain
