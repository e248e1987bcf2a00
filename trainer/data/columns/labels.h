// Reads the labels of records for classification.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/recipe.h"
#include "trainer/data/records.h"

namespace strain {

// Returns the columns that a file for classification may have.
ReadingHints classification_hints(const Recipe& recipe);

// Returns the name of the record's column of labels, as the record spells it. Throws if it has none.
std::string label_column_of(const Record& record, const Recipe& recipe);

// Reads all records, and returns what a new head for them would predict, with at least one name. Unless the
// recipe gives the problem type, lists mean several labels, and numbers with a decimal point mean regression.
LabelSet find_labels(std::span<const std::filesystem::path> files, const Recipe& recipe);

// Returns the names that transformers gives to labels that have none: LABEL_0, LABEL_1 and so on.
std::vector<std::string> numbered_labels(size_t count);

// Returns the number that a label such as "3" or "-1" stands for, or nothing for any other label.
std::optional<int64_t> integer_label(std::string_view name);

// Turns a record's label into Example::values. Those are the indices of its classes, in order, or the numbers
// that a regression should predict.
class LabelReader {
 public:
  explicit LabelReader(const Recipe& recipe);

  // The caller adds the file and the line to any Error.
  std::vector<float> read(const Record& record) const;

 private:
  float index_of(const ExactJson& item) const;

  Recipe recipe_;
  std::map<std::string, int64_t> indices_;
};

}  // namespace strain
