#pragma once

#include "trainer/data/files/record_reader.h"

namespace strain {

// Opens a CSV or TSV file that has a header. It works out from the first rows which separator the file uses,
// and whether a title comes before the header.
std::unique_ptr<RecordReader> open_table(const std::filesystem::path& file, const ReadingHints& hints);

}  // namespace strain
