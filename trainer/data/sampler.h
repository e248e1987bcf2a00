#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/dataset.h"

namespace strain {

// The one order of records that all ranks follow, however many they are.
class Sampler {
 public:
  // Each epoch has its own shuffle, the same on every platform. With no seed, the order is the file's.
  Sampler(int64_t record_count, std::optional<uint64_t> seed);

  // The next `count` records, or those that are left of the epoch. `position` is how many have been drawn, in
  // this epoch and all before it.
  std::vector<int64_t> records_from(int64_t position, int64_t count) const;

 private:
  int64_t record_count_;
  std::optional<uint64_t> seed_;
};

// This rank's part of a step's records, as `micro_batches` lists of at most `micro_batch_size`; a list may be
// empty. Records are dealt so that the ranks' token counts come out close.
//
// A list takes no record that would make it fail `fits`, except as its first. Records that are then left over
// go into further lists, of which every rank gets the same number. `fits` is asked about every rank's lists,
// as each grows. While it says yes, the result is the same as without it.
std::vector<std::vector<int64_t>> deal(const Dataset& data, std::span<const int64_t> records, int rank,
                                       int ranks, int64_t micro_batches, int64_t micro_batch_size,
                                       const BatchFits& fits = {});

}  // namespace strain
