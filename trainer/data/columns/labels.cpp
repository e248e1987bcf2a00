#include "trainer/data/columns/labels.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "runtime/error.h"
#include "trainer/data/columns/columns.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/files/record_stream.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// With more classes or longer names than this, the column hardly holds labels.
constexpr size_t kMostLabels = 50'000, kMostLabelBytes = 1 << 19;

struct LabelCell {
  std::vector<ExactJson> items;
  bool is_list = false;
};

LabelCell label_cell(const Record& record, const Recipe& recipe) {
  const std::string column = label_column_of(record, recipe);
  const ExactJson& stored = *record.find(column);
  const ExactJson value = parse_list_cell(stored).value_or(stored);
  LabelCell cell{.is_list = value.is_array()};
  if (cell.is_list) cell.items.assign(value.begin(), value.end());
  if (!cell.is_list) cell.items.push_back(value);
  for (const ExactJson& item : cell.items) {
    if (item.is_null() || (item.is_string() && trimmed(item.get_ref<const std::string&>()).empty()))
      throw Error("column {} has no label. Add one, or remove the record.", in_quotes(column));
    if (item.is_structured()) {
      throw Error("column {} holds {}, which is not a label. Set --label_column, or correct the record.",
                  in_quotes(column), in_quotes(item.dump()));
    }
  }
  return cell;
}

std::string label_text(const ExactJson& item) {
  if (item.is_string()) return std::string(trimmed(item.get_ref<const std::string&>()));
  return long_integer_digits(item).value_or(item.dump());
}

// A table with a missing value stores whole numbers as 1.0, which is the class 1.
std::string class_name(const ExactJson& item) {
  const std::string text = label_text(item);
  const std::string whole = text.substr(0, text.size() - (text.ends_with(".0") ? 2 : 0));
  return integer_label(whole) ? whole : text;
}

// Collects what decides the problem type and the classes.
class LabelCensus {
 public:
  void add(const LabelCell& cell, const RecordSource& source, int64_t line) {
    has_lists_ = has_lists_ || cell.is_list;
    lengths_.insert(cell.items.size());
    for (const ExactJson& item : cell.items) {
      const std::optional<double> number = finite_number(item);
      number_lead_ += number ? 1 : -1;
      if (!number && first_name_.empty())
        first_name_ =
            fmt::format("{}, {}: the label {}", source.name, source.place(line), in_quotes(label_text(item)));
      has_decimals_ = has_decimals_ || (number && !integer_label(label_text(item)));
      has_fractions_ = has_fractions_ || (number && *number != std::floor(*number));
      are_bits_ = are_bits_ && (number == 0.0 || number == 1.0);
      if (has_too_many()) continue;
      if (const auto [name, is_new] = names_.insert(class_name(item)); is_new)
        name_bytes_ += name->size() + 4;
    }
  }

  LabelSet labels(std::optional<ProblemType> given, const std::string& file) const {
    const ProblemType problem = given ? *given : guess();
    const size_t length = lengths_.size() == 1 ? *lengths_.begin() : 0;
    if (problem == ProblemType::kRegression)
      return {problem, numbered_labels(std::max<size_t>(length, 1)), has_lists_};
    if (problem == ProblemType::kMultiLabel && are_bits_ && length > 1)
      return {problem, numbered_labels(length), /*as_vectors=*/true};
    if (has_too_many()) {
      throw Error(
          "{}: the records have too many different labels to be classes. Check --label_column, or give "
          "--problem_type regression.",
          file);
    }
    if (names_.empty()) throw Error("{}: no record has a label. Check the file and --label_column.", file);
    std::vector<std::string> names(names_.begin(), names_.end());
    if (std::ranges::all_of(names, [](const std::string& name) { return integer_label(name).has_value(); }))
      std::ranges::stable_sort(names, {}, [](const std::string& name) { return *integer_label(name); });
    return {problem, names};
  }

 private:
  // A value such as "N/A" among numbers is more likely a missing label than a class.
  ProblemType guess() const {
    const ProblemType classes = has_lists_ ? ProblemType::kMultiLabel : ProblemType::kSingleLabel;
    if (first_name_.empty())
      return (has_lists_ ? has_fractions_ : has_decimals_) ? ProblemType::kRegression : classes;
    if (number_lead_ <= 0) return classes;
    throw Error(
        "{} is not a number, but most others are. Correct the record, or if this is a class too, give "
        "--problem_type {}.",
        first_name_, name_of(classes));
  }

  bool has_too_many() const { return names_.size() > kMostLabels || name_bytes_ > kMostLabelBytes; }

  bool has_lists_ = false, has_decimals_ = false, has_fractions_ = false;
  bool are_bits_ = true;
  int64_t number_lead_ = 0;  // how many more labels are numbers than are not
  std::string first_name_;   // the first label that is not a number, and its place
  std::set<size_t> lengths_;
  std::set<std::string> names_;
  size_t name_bytes_ = 0;
};

}  // namespace

ReadingHints classification_hints(const Recipe& recipe) {
  const ClassificationSettings& settings = recipe.classification;
  std::vector<std::string> columns = settings.text_columns;
  columns.insert(columns.end(), {recipe.text_column, settings.label_column});
  if (settings.label_column.empty()) columns.insert(columns.end(), {"label", "labels"});
  if (recipe.text_column.empty()) columns.insert(columns.end(), {"text", "sentence"});
  std::erase(columns, "");
  return {columns};
}

std::string label_column_of(const Record& record, const Recipe& recipe) {
  const std::string& given = recipe.classification.label_column;
  for (const std::string& name :
       given.empty() ? std::vector<std::string>{"label", "labels"} : std::vector{given}) {
    const ExactJson* value = record.find(name);
    for (const auto& [column, cell] : record.values.get_ref<const ExactJson::object_t&>()) {
      if (&cell == value) return column;
    }
  }
  throw Error("no column {}; the record has {}. Set --label_column, or correct the record.",
              in_quotes(given.empty() ? "label" : given), listed(record.columns));
}

LabelSet find_labels(std::span<const std::filesystem::path> files, const Recipe& recipe) {
  LabelCensus census;
  RecordStream stream(files, classification_hints(recipe));
  for (SourcedRecord next; stream.next(next);) {
    const RecordSource& source = *next.source;
    const Record record = decode(source, next.raw);
    try {
      census.add(label_cell(record, recipe), source, record.line);
    } catch (const Error& error) {
      throw Error("{}, {}: {}", source.name, source.place(record.line), error.what());
    }
  }
  return census.labels(recipe.classification.problem, files.front());
}

std::vector<std::string> numbered_labels(size_t count) {
  std::vector<std::string> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = fmt::format("LABEL_{}", i);
  return names;
}

std::optional<int64_t> integer_label(std::string_view name) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  return error == std::errc() && end == name.data() + name.size() ? std::optional(number) : std::nullopt;
}

LabelReader::LabelReader(const Recipe& recipe) : recipe_(recipe) {
  const LabelSet& labels = recipe.classification.labels;
  for (int64_t i = 0; i < std::ssize(labels.names); ++i)
    indices_.emplace(labels.as_indices ? std::to_string(i) : labels.names[i], i);
}

std::vector<float> LabelReader::read(const Record& record) const {
  const LabelSet& labels = recipe_.classification.labels;
  const std::vector<ExactJson> items = label_cell(record, recipe_).items;
  const bool regresses = labels.problem == ProblemType::kRegression;
  if ((regresses || labels.as_vectors) && items.size() != labels.names.size()) {
    throw Error("the label has {} numbers, and the model predicts {}. Correct the record.", items.size(),
                labels.names.size());
  }
  if (labels.problem == ProblemType::kSingleLabel && items.size() != 1) {
    throw Error(
        "the record has {} labels, and the model predicts one. Correct the record, or give --problem_type "
        "{}.",
        items.size(), name_of(ProblemType::kMultiLabel));
  }
  std::vector<float> values;
  for (size_t i = 0; i < items.size(); ++i) {
    const std::optional<double> number = finite_number(items[i]);
    if (regresses) {
      if (!number) {
        throw Error(
            "the label {} is not a number, which regression needs. Correct the record, or give "
            "--problem_type "
            "{}.",
            in_quotes(label_text(items[i])), name_of(ProblemType::kSingleLabel));
      }
      values.push_back(static_cast<float>(*number));
    } else if (!labels.as_vectors) {
      values.push_back(index_of(items[i]));
    } else if (number == 1.0) {
      values.push_back(static_cast<float>(i));
    } else if (number != 0.0) {
      throw Error("the list of labels holds {}, where other records have 0 or 1. Correct the record.",
                  in_quotes(label_text(items[i])));
    }
  }
  if (regresses) return values;
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

float LabelReader::index_of(const ExactJson& item) const {
  const LabelSet& labels = recipe_.classification.labels;
  if (const auto found = indices_.find(class_name(item)); found != indices_.end())
    return static_cast<float>(found->second);
  throw Error("the label {} is unknown; the labels are {}. Correct the record, or train on that label too.",
              in_quotes(label_text(item)),
              labels.as_indices ? fmt::format("0 to {}", labels.names.size() - 1) : listed(labels.names));
}

}  // namespace strain
