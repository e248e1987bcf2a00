#pragma once

#include <functional>
#include <optional>
#include <span>

#include "trainer/data/dataset.h"
#include "trainer/report/records.h"
#include "trainer/zero/inference.h"

namespace strain {

class Reference;
struct Recipe;

// Returns one rank's batches for `example_count` evenly spread examples. All ranks get the same number of
// batches, so a batch may be empty. With a `first_example`, the examples are not spread, but follow that one.
std::vector<std::vector<int64_t>> evaluation_batches(const Dataset& data, int64_t example_count,
                                                     int64_t batch_size, const BatchFits& fits, int rank,
                                                     int ranks, std::optional<int64_t> first_example = {});

// One pass of a model over held-out examples, which the ranks share.
struct EvaluationPass {
  Inference& inference;
  const Dataset& data;
  int64_t example_count;  // how many of the examples to use, evenly spread
  int64_t batch_size;
  uint64_t seed;   // the same in every evaluation, so that each masks and samples alike
  BatchFits fits;  // a batch that fails this test is split
  const Recipe* recipe = nullptr;
  const Reference* reference = nullptr;  // see LossContext
  std::optional<int64_t> first_example;  // if set, the examples are not spread, but follow this one

  // Returns the place in `data` of one of the examples that are used.
  int64_t record(int64_t index) const {
    return first_example ? *first_example + index : index * (data.size() / example_count);
  }

  // Calls `work` with the examples of each of this rank's batches. All ranks make the same number of calls,
  // so a batch may be empty. The rank must then still run the model, to help gather its weights.
  void for_each_batch(const std::function<void(std::span<const int64_t>)>& work) const;
};

}  // namespace strain
