#pragma once

#include "trainer/data/files/record_reader.h"

namespace strain {

// CSV or TSV with a header. The first rows show which the separator is, and whether a title comes first.
std::unique_ptr<RecordReader> open_table(const std::filesystem::path& file, const ReadingHints& hints);

}  // namespace strain
