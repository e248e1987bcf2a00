#pragma once

#include <cstdint>
#include <functional>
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

// Returns the work that an example takes, given its index and its shape. It must be positive, and the same on
// every rank. It is asked once for each example. An empty function counts tokens.
using ExampleCost = std::function<double(int64_t record, const BatchShape& shape)>;

// Returns this rank's share of a step's examples, as `micro_batches` lists of at most `micro_batch_size`. A
// list may be empty. Ranks wait for each other after every micro-batch, so the lists that run at the same
// time get about the same cost.
//
// `fits` is first called for every rank's lists. As long as it returns true, the result is the same as
// without it. Otherwise no list takes an example that would make it fail `fits`, unless it is still empty.
// Examples that are left over go into extra lists, and every rank gets the same number of those.
//
// If `filled` is given, it is set to the number of lists on all ranks that are not empty.
std::vector<std::vector<int64_t>> distribute_examples(const Dataset& data, std::span<const int64_t> records,
                                                      int rank, int ranks, int64_t micro_batches,
                                                      int64_t micro_batch_size, const BatchFits& fits = {},
                                                      const ExampleCost& cost = {},
                                                      int64_t* filled = nullptr);

}  // namespace strain
