// Finds the largest batch and the largest record that a run will meet, from the records' lengths. The ranks
// share the search and all get the same answer, so every rank must make the same calls, outside
// Job::together.
#pragma once

#include <functional>

#include "runtime/job.h"
#include "trainer/config/settings.h"
#include "trainer/data/sampler.h"

namespace strain {

struct Dimensions;

// The training steps that this process still has to run.
struct TrainingSteps {
  const Dataset* data = nullptr;  // null if nothing is trained
  const Sampler* sampler = nullptr;
  int64_t position = 0;  // the first step's position in the sampler's order
  int64_t count = 0;
  int64_t split_above_bytes = 0;  // the limit stored in the checkpoint that the run resumes from
};

// Estimates the memory that a batch of this shape needs.
using BatchBytes = std::function<int64_t(const BatchShape&)>;

struct FoundRecord {
  int64_t record = -1;  // the index in the dataset, or -1 if there is none
  BatchShape shape;
};

// Returns an upper bound on any batch of `batch_size` records, when the data is shared among `ranks` ranks.
// It reads no record.
BatchShape batch_bound(const Dataset& data, int64_t batch_size, int ranks);

// Returns the largest micro-batch that the steps will have if none is split. Returns nullopt if the run is
// too long to search.
std::optional<BatchShape> largest_micro_batch(Job& job, const Dimensions& model, const TrainingSteps& steps,
                                              const Settings& settings, const BatchBytes& bytes);

// Returns the record that needs the most memory, or the first of them if several do.
FoundRecord largest_record(Job& job, const Dataset& data, const BatchBytes& bytes);

}  // namespace strain
