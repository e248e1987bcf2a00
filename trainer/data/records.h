#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/data/files/record_reader.h"
#include "trainer/io/exact_json.h"

namespace strain {

// One row of a data file, in any format. Errors about it name no file or line; the caller adds those.
struct Record {
  int64_t line = 0;                  // the line on which it starts
  std::vector<std::string> columns;  // in the file's order
  ExactJson values = ExactJson::object();
  bool is_text_line = false;  // a line of a plain text file, not a whole document

  // Returns the column of this name, or else one whose name differs only in case and spacing. Returns null if
  // there is none, and throws if there are several.
  const ExactJson* find(const std::string& name) const;
};

// Parses a raw record. Throws, with the file and the line, if it is not valid JSON.
Record decode(const RecordSource& source, RawRecord raw);

}  // namespace strain
