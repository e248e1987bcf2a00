#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/io/text_reader.h"

namespace strain {

struct Row {
  int64_t line = 0;
  std::vector<std::string> fields;

  // Returns the number of fields that are not blank.
  size_t filled() const;
};

// Splits CSV into rows as RFC 4180 describes, with any separator and any line endings. It skips blank rows.
//
// libcsv 3.0.3 cannot read ordinary TSV. Its strict mode refuses a field such as `5" nails`, and after a
// field such as `"Go," he said` its lenient mode silently merges the following rows into that field.
class TableRows {
 public:
  // The separator '\n' makes each row one field.
  TableRows(TextReader text, char separator) : text_(std::move(text)), separator_(separator) {}

  // Returns false after the last row.
  bool next(Row& row);

  // From now on, spaces after a separator are not part of the field.
  void skip_padding() { skips_padding_ = true; }

 private:
  void read_field(std::string& field);
  void read_quoted(std::string& field);
  void read_plain(std::string& field);
  void append(std::string& field, std::string_view bytes);
  bool at_field_end();

  TextReader text_;
  char separator_;
  bool skips_padding_ = false;
  int64_t row_line_ = 0;
  size_t row_bytes_ = 0;
};

}  // namespace strain
