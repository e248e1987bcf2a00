#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/dataset.h"

namespace strain {

// The global order of examples. All ranks follow it, and it does not depend on their number.
class Sampler {
 public:
  // Each epoch has its own shuffle, which is the same on every platform. With no seed, the file order is
  // kept.
  Sampler(int64_t record_count, std::optional<uint64_t> seed);

  // Returns the next `count` examples, or fewer at the end of an epoch. `position` is the number drawn so
  // far, over all epochs.
  std::vector<int64_t> records_from(int64_t position, int64_t count) const;

 private:
  int64_t record_count_;
  std::optional<uint64_t> seed_;
};

// Returns this rank's share of a step's examples, as `micro_batches` lists of at most `micro_batch_size`. A
// list may be empty. The examples are distributed so that all ranks get about the same number of tokens.
//
// A list never takes an example that would make it fail `fits`, unless it is still empty. Examples that are
// left over go into extra lists, and every rank gets the same number of those. `fits` is called for every
// rank's lists as they grow. As long as it returns true, the result is the same as without it.
//
// If `filled` is given, it is set to the number of lists on all ranks that are not empty.
std::vector<std::vector<int64_t>> distribute_examples(const Dataset& data, std::span<const int64_t> records,
                                                      int rank, int ranks, int64_t micro_batches,
                                                      int64_t micro_batch_size, const BatchFits& fits = {},
                                                      int64_t* filled = nullptr);

}  // namespace strain
