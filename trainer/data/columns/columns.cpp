#include "trainer/data/columns/columns.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/io/unicode.h"

namespace strain {

std::optional<std::string> TextColumn::read(const Record& record,
                                            std::vector<RecordNote>& record_notes) const {
  const ExactJson* value = record.find(name);
  if (value == nullptr) {
    throw Error("no column {}; the record has {}. Set {}, or correct the record.", in_quotes(name),
                listed(record.columns), flag);
  }
  const auto text_of = [&](const ExactJson& item) -> std::string {
    if (item.is_string()) return item.get<std::string>();
    if (item.is_null()) return "";
    if (std::optional<std::string> digits = long_integer_digits(item)) return std::move(*digits);
    if (!item.is_structured()) return item.dump();
    throw Error("column {} holds {}, not text; the record has {}. Set {}.", in_quotes(name),
                item.is_array()          ? "lists within a list"
                : item.contains("bytes") ? "binary data"
                                         : "a JSON object",
                listed(record.columns), flag);
  };
  if (value->is_null()) return std::nullopt;
  if (!value->is_array()) return text_of(*value);
  record_notes.push_back({"joined a list with spaces in", "records' column " + in_quotes(name)});
  std::string text;
  for (const ExactJson& item : *value) text += (text.empty() ? "" : " ") + text_of(item);
  return text;
}

std::optional<std::vector<int32_t>> read_numbers(const Record& record, const std::string& column) {
  const ExactJson* value = record.find(column);
  if (value == nullptr || value->is_null()) return std::nullopt;
  const std::optional<ExactJson> spelled = parse_list_cell(*value);
  if (spelled) value = &*spelled;
  if (!value->is_array())
    throw Error("column {} is not a list of numbers. Correct the record.", in_quotes(column));
  std::vector<int32_t> numbers;
  numbers.reserve(value->size());
  for (const ExactJson& item : *value) {
    double number = item.is_number() ? item.get<double>() : std::nan("");
    if (item.is_boolean()) number = item.get<bool>() ? 1 : 0;
    if (number != std::floor(number) || std::abs(number) > INT32_MAX) {
      throw Error("column {} holds {}, which is not a token id. Correct the record.", in_quotes(column),
                  in_quotes(long_integer_digits(item).value_or(item.dump())));
    }
    numbers.push_back(static_cast<int32_t>(number));
  }
  return numbers;
}

std::optional<std::vector<int32_t>> read_aligned(const Record& record, const std::string& column,
                                                 size_t count) {
  auto numbers = read_numbers(record, column);
  if (numbers && numbers->size() != count) {
    throw Error("column {} has {} numbers, and \"input_ids\" has {}. Give it one for each id.",
                in_quotes(column), numbers->size(), count);
  }
  return numbers;
}

std::vector<int32_t> unpadded(const Record& record, std::vector<int32_t> values) {
  const auto mask = read_aligned(record, "attention_mask", values.size());
  if (!mask) return values;
  size_t kept = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if ((*mask)[i] != 0 && (*mask)[i] != 1) {
      throw Error("column \"attention_mask\" holds {}. Make it 0 or 1; --packing joins examples.",
                  (*mask)[i]);
    }
    if ((*mask)[i] == 1) values[kept++] = values[i];
  }
  values.resize(kept);
  return values;
}

std::optional<double> finite_number(const ExactJson& cell) {
  double number = cell.is_number() ? cell.get<double>() : std::nan("");
  if (cell.is_string()) {
    const std::string_view text = trimmed(cell.get_ref<const std::string&>());
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, number).ptr != end) return std::nullopt;
  }
  return std::abs(number) <= std::numeric_limits<float>::max() ? std::optional(number) : std::nullopt;
}

std::optional<ExactJson> parse_list_cell(const ExactJson& cell) {
  if (!cell.is_string()) return std::nullopt;
  const std::string_view text = without_leading_space(cell.get_ref<const std::string&>());
  if (!text.starts_with('[')) return std::nullopt;
  return parse_exact_json(text);
}

}  // namespace strain
