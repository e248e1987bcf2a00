// Finds the largest batch and the largest record that a run will meet, from the records' lengths. The ranks
// share the search and all get the same answer, so every rank must make the same calls, outside
// Job::together.
#pragma once

#include <functional>

#include "runtime/job.h"
#include "trainer/config/settings.h"
#include "trainer/data/sampler.h"

namespace strain {

// The steps that a start has ahead of it.
struct TrainingSteps {
  const Dataset* data = nullptr;  // null where nothing is trained
  const Sampler* sampler = nullptr;
  int64_t position = 0;  // in the sampler's order
  int64_t count = 0;
  int64_t split_above_bytes = 0;  // as in the checkpoint that it resumes from
};

using BatchBytes = std::function<int64_t(const BatchShape&)>;

struct FoundRecord {
  int64_t record = -1;
  BatchShape shape;
};

// No batch of `batch_size` of these records, shared among so many ranks, is larger. It reads no record.
BatchShape batch_bound(const Dataset& data, int64_t batch_size, int ranks);

// Of those that the steps will have if none is split. Nothing if the run is too long to look through.
std::optional<BatchShape> largest_micro_batch(Job& job, const TrainingSteps& steps,
                                              const BatchSettings& batch, const BatchBytes& bytes);

// The first of those that need the most.
FoundRecord largest_record(Job& job, const Dataset& data, const BatchBytes& bytes);

}  // namespace strain
