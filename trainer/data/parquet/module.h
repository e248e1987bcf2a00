// What the Parquet module offers. Apache Arrow is large and optional, so only the module links it, and only a
// run that meets a Parquet file loads the module.
#pragma once

#include <cstdint>
#include <string>

namespace strain {

// A file's rows, a few of which are in memory at a time. Nothing here throws.
class ParquetRows {
 public:
  // Keeps a copy of the descriptor. The caller owns the result.
  using Open = ParquetRows*(int descriptor, int64_t max_row_bytes);
  static constexpr const char* kOpenSymbol = "strain_open_parquet_1";

  virtual ~ParquetRows() = default;

  // Appends the next row as a JSON object. False after the last, or with `failure` set.
  virtual bool next(std::string& json) = 0;

  std::string failure;
};

}  // namespace strain
