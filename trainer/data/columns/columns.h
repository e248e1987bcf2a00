// A record's values as tasks need them. Errors lack the file and the line.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trainer/data/encoder.h"
#include "trainer/data/records.h"

namespace strain {

struct TextColumn {
  std::string name;
  const char* flag;  // that names it

  // A number is its digits, a list its items with spaces between, and null no text.
  std::optional<std::string> read(const Record& record, std::vector<Remark>& remarks) const;
};

// A list of whole numbers, or in a table its JSON text. None where the column is missing or null.
std::optional<std::vector<int32_t>> read_numbers(const Record& record, const std::string& column);

// The same, for a column that must have one number for each of `count` ids.
std::optional<std::vector<int32_t>> read_aligned(const Record& record, const std::string& column,
                                                 size_t count);

// `values` without the padding that the record's attention_mask marks.
std::vector<int32_t> unpadded(const Record& record, std::vector<int32_t> values);

// The list that a table's cell spells, if it does.
std::optional<ExactJson> spelled_list(const ExactJson& cell);

}  // namespace strain
