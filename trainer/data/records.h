#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace strain {

// One row of a data file, whatever its format.
struct Record {
  int64_t line = 0;                  // where it starts
  std::vector<std::string> columns;  // in the file's order
  nlohmann::json values = nlohmann::json::object();
};

// Streams a data file: memory does not grow with the file's size.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  // False after the last record.
  virtual bool next(Record& record) = 0;
};

// Picks the reader for the file's format, or refuses the format by name.
std::unique_ptr<RecordReader> open_records(const std::filesystem::path& file);

}  // namespace strain
