#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace strain {

// The first `pool` records are put in a random order, and those from `first` to before `end` in that order
// are taken. They are still read in file order.
struct RecordSample {
  int64_t pool = 0;
  int64_t first = 0;
  int64_t end = 0;
  uint64_t seed = 0;

  int64_t size() const { return end - first; }
};

// Says which records of some files to read.
struct Selection {
  std::vector<std::filesystem::path> files;
  bool is_held_out = false;
  double held_out_percent = 0;         // if above 0, that share at the start of each file is held out
  std::optional<int64_t> max_samples;  // counts records or examples, as TaskTraits::counts_examples says
  std::string dataset_name;            // the hub's data set that the run uses, if any

  // These are set for a part of a mixture.
  std::string part_name;
  std::vector<std::string> columns;  // the only columns to read; empty for all
  std::optional<RecordSample> sample;

  // Returns whether the `max_samples` examples are picked evenly from all of them. Otherwise, when records
  // are held out of several files, they would all come from the first file.
  bool spreads_samples() const { return is_held_out && held_out_percent > 0 && files.size() > 1; }

  // Returns how many samples are taken from the start, or nothing if all are read.
  std::optional<int64_t> first_samples() const { return spreads_samples() ? std::nullopt : max_samples; }
};

}  // namespace strain
