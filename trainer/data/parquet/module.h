// This is the interface of the loadable module that reads Parquet and Arrow files. Apache Arrow is large and
// optional, so only the module links it, and a run loads the module only when it meets such a file.
#pragma once

#include <cstdint>
#include <string>

namespace strain {

enum class ArrowFormat { kParquet, kIpcStream, kIpcFile };

// Streams a file's rows, keeping only a few in memory. None of its functions throw.
class ArrowRows {
 public:
  // The module's entry point. It duplicates the descriptor, and the caller owns the result.
  using Open = ArrowRows*(int descriptor, ArrowFormat format, int64_t max_row_bytes);
  static constexpr const char* kOpenSymbol = "strain_open_arrow_rows_2";

  virtual ~ArrowRows() = default;

  // Appends the next row as a JSON object. Returns false after the last row, or on an error, which sets
  // `failure`.
  virtual bool next(std::string& json) = 0;

  std::string failure;
  bool has_dropped_nulls = false;  // see write_json_row
};

}  // namespace strain
