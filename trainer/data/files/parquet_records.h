#pragma once

#include "trainer/data/files/record_reader.h"

namespace strain {

// By its first bytes.
bool looks_like_parquet(const std::filesystem::path& file);

// Loads the Parquet module, and with it Apache Arrow.
std::unique_ptr<RecordReader> open_parquet(const std::filesystem::path& file);

}  // namespace strain
