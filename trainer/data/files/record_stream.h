#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/files/record_reader.h"

namespace strain {

// A raw record, together with the file that it came from.
struct SourcedRecord {
  RawRecord raw;
  std::shared_ptr<const RecordSource> source;
  size_t file = 0;
};

// A half-open range of a file's records, counted from 0.
struct RecordRange {
  int64_t first = 0;
  int64_t end = INT64_MAX;
};

// Reads the records of several files, one file after another. `files` must outlive the stream.
class RecordStream {
 public:
  RecordStream(std::span<const std::filesystem::path> files, ReadingHints hints)
      : files_(files), hints_(std::move(hints)) {}

  // Limits the stream to one range of each file. Call it before the first record is read.
  void restrict_to(std::vector<RecordRange> ranges) { ranges_ = std::move(ranges); }

  // Returns false after the last record.
  bool next(SourcedRecord& record);

  // Returns the readers' notes so far, each with the index of the first file that it applies to.
  const std::map<std::string, size_t>& notes() const { return notes_; }

 private:
  std::span<const std::filesystem::path> files_;
  ReadingHints hints_;
  std::vector<RecordRange> ranges_;
  size_t file_ = 0;
  int64_t read_of_file_ = 0;
  std::unique_ptr<RecordReader> reader_;
  std::shared_ptr<const RecordSource> source_;
  std::map<std::string, size_t> notes_;
};

}  // namespace strain
