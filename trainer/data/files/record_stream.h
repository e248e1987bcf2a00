#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/files/record_reader.h"
#include "trainer/data/selection.h"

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

// Reads the records of several files, one file after another. The list of files must outlive the stream.
class RecordStream {
 public:
  RecordStream(std::span<const std::filesystem::path> files, ReadingHints hints)
      : files_(files), hints_(std::move(hints)) {}

  // This stream has only the selection's sample of the records, and only its columns.
  RecordStream(const Selection& selection, ReadingHints hints)
      : files_(selection.files),
        hints_(std::move(hints)),
        columns_(selection.columns),
        sample_(selection.sample) {}

  // Limits the stream to one range of each file. Call it before the first record is read.
  void restrict_to(std::vector<RecordRange> ranges) { ranges_ = std::move(ranges); }

  // Returns false after the last record.
  bool next(SourcedRecord& record);

  // Returns the readers' notes so far, each with the index of the first file that it applies to.
  const std::map<std::string, size_t>& notes() const { return notes_; }

 private:
  bool is_in_sample(int64_t record) const;

  std::span<const std::filesystem::path> files_;
  ReadingHints hints_;
  std::vector<std::string> columns_;
  std::optional<RecordSample> sample_;
  int64_t read_of_all_ = 0;
  std::vector<RecordRange> ranges_;
  size_t file_ = 0;
  int64_t read_of_file_ = 0;
  std::unique_ptr<RecordReader> reader_;
  std::shared_ptr<const RecordSource> source_;
  std::map<std::string, size_t> notes_;
};

}  // namespace strain
