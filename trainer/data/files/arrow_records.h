#pragma once

#include "trainer/data/files/record_reader.h"

namespace strain {

// Opens a Parquet or Arrow file, which it recognizes by the first bytes or the name. Returns null for any
// other file. The first such file loads the Parquet module, and with it Apache Arrow.
std::unique_ptr<RecordReader> open_arrow(const std::filesystem::path& file, const ReadingHints& hints);

}  // namespace strain
