// Reading a data file takes two steps: one thread splits it into raw records, and then any thread can decode
// them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/io/text_reader.h"

namespace strain {

inline constexpr std::string_view kDataRole = "the data file";

// Describes the data file that a record came from, for decoding the record and for error messages.
struct RecordSource {
  std::string name;
  bool counts_rows = false;  // true for a format that has rows rather than lines, such as Parquet

  // If there are columns, a raw record is their texts, separated by zero bytes. Otherwise it is a JSON
  // object.
  std::vector<std::string> columns;

  bool is_plain_text = false;  // true if records are lines of text rather than whole documents

  std::vector<std::string> kept_columns;  // unless this is empty, decoding drops all other columns

  // Returns "line 7" or "row 7".
  std::string place(int64_t line) const { return (counts_rows ? "row " : "line ") + std::to_string(line); }
};

struct RawRecord {
  TextPlace start;
  std::string bytes;
};

// Says what the task is looking for, which decides how an ambiguous file is read.
struct ReadingHints {
  std::vector<std::string> columns;  // the columns that the task may read
  bool one_column = false;        // whether a bare line or string counts as a record with the column "text"
  bool keep_line_breaks = false;  // whether such a line keeps its line break
};

// Streams the records of a data file. Its memory use does not grow with the file's size.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  // Returns false after the last record.
  virtual bool next(RawRecord& record) = 0;

  RecordSource source;
  std::vector<std::string> notes;  // remarks for the user, such as which lines were not read as records
};

// Picks the reader by the file's first bytes and its name.
std::unique_ptr<RecordReader> open_records(const std::filesystem::path& file, const ReadingHints& hints);

// Returns the extension that decides how the file is read, such as ".csv" for "Train.CSV.gz".
std::string format_ending(const std::filesystem::path& file);

// Opens a data file as text, and decompresses it if it is gzip or zstd.
TextReader open_data_text(const std::filesystem::path& file);

// Throws if a record that starts on `line` has grown past the limit.
void check_record_size(const TextReader& text, int64_t line, size_t bytes);

}  // namespace strain
