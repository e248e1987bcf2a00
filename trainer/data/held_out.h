// Divides the records of some files between training and evaluation.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "trainer/data/files/record_reader.h"
#include "trainer/data/selection.h"

namespace strain {

// A file's first `held_out` records are for evaluation, and the rest for training.
struct FileShare {
  int64_t records = 0;
  int64_t held_out = 0;
};

// Reads all the files to count their records. The rounding error of one file's share carries over to the
// next, so the shares add up to `percent` of all records however small the files are. A duplicate of an
// earlier file is divided in the same way, since a record would otherwise be both trained and evaluated on.
std::vector<FileShare> held_out_shares(std::span<const std::filesystem::path> files,
                                       const ReadingHints& hints, double percent);

// Reads all the files to count their records. Throws if no record has one of the selection's columns.
int64_t count_all_records(const Selection& selection, const ReadingHints& hints);

}  // namespace strain
