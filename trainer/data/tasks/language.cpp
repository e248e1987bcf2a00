// Masked and causal language modelling: a record is one text.
#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/tasks/columns.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

class LanguageEncoder : public Encoder {
 public:
  LanguageEncoder(const Recipe& recipe, const Tokenizer& tokenizer)
      : recipe_(recipe), tokenizer_(tokenizer), text_{recipe.text_column, "--text_column"} {}

  ReadingHints hints() const override {
    return {.columns = recipe_.text_column.empty() ? std::vector<std::string>{"text", "input_ids"}
                                                   : std::vector{recipe_.text_column},
            .one_column = true,
            .keep_line_breaks = recipe_.keeps_line_breaks()};
  }

  std::string settings() const override {
    return fmt::format("{} {:?} {} {} {}", recipe_.task == Task::kMlm ? "mlm" : "clm", recipe_.text_column,
                       recipe_.max_seq_length.value(), recipe_.line_by_line, recipe_.keeps_line_breaks());
  }

  std::optional<std::string> pick_columns(const Record& first) override {
    if (!text_.name.empty()) return std::nullopt;
    text_.name = "text";
    if (first.find(text_.name) != nullptr || first.columns.empty()) return std::nullopt;
    text_.name = first.find("input_ids") != nullptr ? "input_ids" : first.columns.front();
    return "texts are from column " + in_quotes(text_.name);
  }

  Encoded encode(const Record& record) const override {
    Encoded result;
    const int64_t limit = recipe_.line_by_line ? recipe_.max_seq_length.value() : INT32_MAX;
    std::optional<Encoding> tokens =
        text_.name == "input_ids" ? ready_tokens(record, limit) : tokenize(record, limit, result.remarks);
    if (!tokens) {
      result.remarks.push_back({kLeftOut, "records that have no text"});
      return result;
    }
    if (tokens->was_cut)
      result.remarks.push_back({"cut", fmt::format("texts to {} tokens (--max_seq_length)", limit)});
    result.examples.push_back({std::move(tokens->ids)});
    return result;
  }

 private:
  std::optional<Encoding> tokenize(const Record& record, int64_t limit, std::vector<Remark>& remarks) const {
    const std::optional<std::string> text = text_.read(record, remarks);
    if (!text || (recipe_.line_by_line && without_leading_space(*text).empty())) return std::nullopt;
    return tokenizer_.encode_within(*text, limit);
  }

  static std::optional<Encoding> ready_tokens(const Record& record, int64_t limit) {
    auto ids = read_numbers(record, "input_ids");
    if (!ids) return std::nullopt;
    Encoding tokens{unpadded(record, std::move(*ids))};
    tokens.was_cut = std::ssize(tokens.ids) > limit;
    if (tokens.was_cut) tokens.ids.resize(limit);
    return tokens;
  }

  Recipe recipe_;
  const Tokenizer& tokenizer_;
  TextColumn text_;
};

}  // namespace

std::unique_ptr<Encoder> language_encoder(const Recipe& recipe, const Tokenizer& tokenizer) {
  return std::make_unique<LanguageEncoder>(recipe, tokenizer);
}

}  // namespace strain
