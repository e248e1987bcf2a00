// Reads a record's values as text or token ids. The errors name no file or line; the caller adds those.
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
  const char* flag;  // the flag that sets the name

  // Returns a number as its digits, a list as its items joined by spaces, and null as nothing.
  std::optional<std::string> read(const Record& record, std::vector<RecordNote>& record_notes) const;
};

// Reads a list of integers, which a CSV cell holds as JSON text. Returns nothing if the column is missing or
// null.
std::optional<std::vector<int32_t>> read_numbers(const Record& record, const std::string& column);

// Does the same for a column that must have one number for each of `count` token ids.
std::optional<std::vector<int32_t>> read_aligned(const Record& record, const std::string& column,
                                                 size_t count);

// Returns `values` without the padding that the record's attention_mask marks.
std::vector<int32_t> unpadded(const Record& record, std::vector<int32_t> values);

// Returns a number that fits in a float, or the one that a CSV cell spells. Returns nothing for any other
// value.
std::optional<double> finite_number(const ExactJson& cell);

// Parses a cell that holds a list as JSON text, as in a CSV file. Returns nothing for any other cell.
std::optional<ExactJson> parse_list_cell(const ExactJson& cell);

}  // namespace strain
