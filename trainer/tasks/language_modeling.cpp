#include "trainer/tasks/language_modeling.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/error.h"
#include "trainer/data/columns/columns.h"
#include "trainer/data/files/column_names.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// Whether a column that has a number for each token could say which of them to learn.
bool may_select_tokens(const std::string& column) {
  constexpr std::array kWords{"label", "mask", "weight", "loss", "train"};
  const std::string name = folded(column);
  return name != "attention_mask" && name != "special_tokens_mask" &&
         std::ranges::any_of(kWords, [&](const char* word) { return name.find(word) != std::string::npos; });
}

class LanguageEncoder : public Encoder {
 public:
  LanguageEncoder(const Recipe& recipe, const Tokenizer& tokenizer, bool separates_documents)
      : recipe_(recipe),
        tokenizer_(tokenizer),
        text_{recipe.text_column, "--text_column"},
        separates_documents_(separates_documents) {}

  Grouping grouping() const override { return recipe_.line_by_line ? Grouping::kNone : Grouping::kJoin; }

  ReadingHints hints() const override {
    return {.columns = recipe_.text_column.empty() ? std::vector<std::string>{"text", "input_ids"}
                                                   : std::vector{recipe_.text_column},
            .one_column = true,
            .keep_line_breaks = recipe_.keeps_line_breaks()};
  }

  std::string settings() const override {
    std::string text =
        fmt::format("{} {:?} {} {} {} {} {}", recipe_.task->traits.name, recipe_.text_column,
                    recipe_.max_seq_length.value(), recipe_.line_by_line, recipe_.keeps_line_breaks(),
                    recipe_.keep_linebreaks.has_value(), separates_documents_);
    for (const std::string& column : recipe_.ignore_columns) text += fmt::format(" {:?}", column);
    return text;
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
    std::optional<Encoding> tokens = text_.name == "input_ids" ? pretokenized(record, limit)
                                                               : tokenize(record, limit, result.record_notes);
    if (!tokens) {
      result.record_notes.push_back({kLeftOut, "records that have no text"});
      return result;
    }
    if (recipe_.keep_linebreaks.has_value() && !record.is_text_line) {
      result.record_notes.push_back(
          {"left the line breaks of", "records as they are, since --keep_linebreaks is only for text files"});
    }
    if (tokens->was_truncated)
      result.record_notes.push_back({"cut", fmt::format("texts to {} tokens (--max_seq_length)", limit)});
    result.examples.push_back({std::move(tokens->ids)});
    return result;
  }

 private:
  std::optional<Encoding> tokenize(const Record& record, int64_t limit,
                                   std::vector<RecordNote>& record_notes) const {
    const std::optional<std::string> text = text_.read(record, record_notes);
    if (!text || (recipe_.line_by_line && without_leading_space(*text).empty())) return std::nullopt;
    Encoding tokens = tokenizer_.encode_truncated(*text, limit);
    if (separates_documents_ && !record.is_text_line) end_document(*text, tokens.ids, record_notes);
    return tokens;
  }

  void end_document(std::string_view text, std::vector<int32_t>& ids,
                    std::vector<RecordNote>& record_notes) const {
    if (without_leading_space(text).empty()) return;
    const std::optional<int32_t> eos = tokenizer_.roles().eos;
    if (!eos) {
      record_notes.push_back({"put nothing after", "documents, since the tokenizer has no EOS token"});
    } else if (!without_trailing_space(text).ends_with(tokenizer_.token(*eos)) &&
               (ids.empty() || ids.back() != *eos)) {
      ids.push_back(*eos);
    }
  }

  // These tasks choose the tokens to learn themselves, so a column that chooses others must not be passed
  // over. Labels that repeat the ids, as run_clm.py makes them, and masks that are all 1 choose nothing.
  void refuse_selection(const Record& record, const std::vector<int32_t>& ids, size_t padded_size) const {
    for (const auto& [column, cell] : record.values.get_ref<const ExactJson::object_t&>()) {
      if (!may_select_tokens(column) || is_among(column, recipe_.ignore_columns)) continue;
      const std::optional<ExactJson> spelled = parse_list_cell(cell);
      const ExactJson& list = spelled ? *spelled : cell;
      if (!list.is_array() || list.size() != padded_size) continue;
      const auto whole = [](const ExactJson& item) -> int32_t {
        if (item.is_boolean()) return item.get<bool>() ? 1 : 0;
        const double number = item.is_number() ? item.get<double>() : kNoLabel;
        return number >= 0 && number <= INT32_MAX && number == std::floor(number) ? int32_t(number)
                                                                                  : kNoLabel;
      };
      std::vector<int32_t> values(padded_size);
      std::ranges::transform(list, values.begin(), whole);
      values = unpadded(record, std::move(values));
      if (values == ids || std::ranges::count(values, 1) == std::ssize(values)) continue;
      throw Error(
          "column {0} seems to say which tokens to learn, and only --task sft obeys that. Use that task, or "
          "give --ignore_columns {0}.",
          in_quotes(column));
    }
  }

  std::optional<Encoding> pretokenized(const Record& record, int64_t limit) const {
    auto ids = read_numbers(record, "input_ids");
    if (!ids) return std::nullopt;
    const size_t padded_size = ids->size();
    Encoding tokens{unpadded(record, std::move(*ids))};
    refuse_selection(record, tokens.ids, padded_size);
    tokens.was_truncated = std::ssize(tokens.ids) > limit;
    if (tokens.was_truncated) tokens.ids.resize(limit);
    return tokens;
  }

  Recipe recipe_;
  const Tokenizer& tokenizer_;
  TextColumn text_;
  bool separates_documents_;
};

}  // namespace

std::vector<std::string_view> LanguageModelingTask::flags(const Recipe& /*recipe*/) const {
  return {"--text_column", "--line_by_line", "--keep_linebreaks", "--ignore_columns"};
}

std::optional<int64_t> LanguageModelingTask::sequence_length(const Recipe& recipe,
                                                             std::optional<int64_t> positions,
                                                             std::optional<int64_t> model_max_length) const {
  return std::min(recipe.length_within(positions), model_max_length.value_or(INT64_MAX));
}

std::unique_ptr<Encoder> LanguageModelingTask::encoder(const Recipe& recipe,
                                                       const Tokenizer& tokenizer) const {
  return std::make_unique<LanguageEncoder>(recipe, tokenizer, separates_documents(recipe, tokenizer));
}

std::string LanguageModelingTask::remedy_for_no_examples(const Recipe& recipe) const {
  return recipe.line_by_line ? "Check the file and --text_column"
                             : "Check the file, or lower --max_seq_length";
}

}  // namespace strain
