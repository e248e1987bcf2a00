// Decides, before anything is allocated, whether a run's batches must be split to fit its memory.
#pragma once

#include "trainer/memory/job_room.h"
#include "trainer/memory/survey.h"

namespace strain {

struct HeldOutBatches {
  const Dataset* data = nullptr;  // null where nothing is evaluated
  int64_t batch_size = 0;
  Generation generation;
};

// The same on every rank. The tests refer to the model, which must outlive them.
struct MemoryBudget {
  // Each is empty where no batch of its kind needs a split.
  BatchFits training_fits, scoring_fits, generating_fits;
  int64_t split_above_bytes = 0;  // the limit behind `training_fits`
  Needs needs;                    // with the largest pass that is left
  int64_t spare_host_bytes = 0;   // what a rank could still take of the host's memory in that pass

  bool splits_steps() const { return split_above_bytes > 0; }
};

// A run, with the largest passes that it cannot avoid.
struct LeastRun {
  Scenario scenario;
  int64_t pass_limit_bytes = 0;  // of activations; a batch that needs more is split
  // The records that need the most, where they were looked for.
  FoundRecord training_record, held_out_record;
};

// The run with no batch split, by a bound that takes no look at the records.
Scenario whole_run(const Settings& settings, int ranks, const Backend& backend, const TrainingSteps& steps,
                   const HeldOutBatches& held_out);

// The scenario with its micro-batches split as far as this one record.
Scenario split_down_to(Scenario scenario, const BatchShape& record);

// `split` if it fits and needs less than `whole`. Its sums of gradients can take more than splitting saves.
Scenario whole_or_split(const Model& model, const Scenario& whole, const Scenario& split, const Room& room);

// Keeps micro-batches whole if all that the steps really have fit with a margin, or if splitting them would
// save nothing. The result may not fit. Every rank must call it, outside Job::together.
LeastRun find_least_run(Job& job, const Model& model, const Scenario& whole, const Room& room,
                        const TrainingSteps& steps, const HeldOutBatches& held_out);

MemoryBudget budget_of(const Model& model, const Scenario& whole, const LeastRun& least, const Room& room);

}  // namespace strain
