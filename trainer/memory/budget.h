// Decides, before anything is allocated, whether a run's batches must be split to fit its memory.
#pragma once

#include "trainer/memory/job_memory.h"
#include "trainer/memory/largest_batch.h"

namespace strain {

struct HeldOutBatches {
  const Dataset* data = nullptr;  // null if nothing is evaluated
  int64_t batch_size = 0;
  Generation generation;
};

// Tells the run which batches to split. It is the same on every rank. The predicates refer to the model,
// which must outlive them.
struct MemoryBudget {
  // A predicate is empty if no batch of its kind needs to be split.
  BatchFits training_fits, scoring_fits, generating_fits;
  int64_t split_above_bytes = 0;  // the limit on activations that `training_fits` applies
  MemoryNeeds needs;              // for the largest pass that remains after splitting
  int64_t spare_host_bytes = 0;   // the host memory that a rank has left during that pass

  bool splits_steps() const { return split_above_bytes > 0; }
};

// Says how far a run's batches are split. The scenario holds the largest passes that the run cannot avoid.
struct SplitDecision {
  Scenario scenario;
  int64_t pass_limit_bytes = 0;  // A batch whose activations need more than this is split.
  // These are the records that need the most memory. They are set only if the decision had to search for
  // them.
  FoundRecord training_record, held_out_record;
};

// Returns the scenario in which no batch is split. Its batch shapes are upper bounds, so no record is read.
Scenario unsplit_scenario(const Settings& settings, int ranks, const Backend& backend,
                          const TrainingSteps& steps, const HeldOutBatches& held_out);

// Returns the scenario with its micro-batches split so far that the largest pass is this one record.
Scenario split_down_to(Scenario scenario, const BatchShape& record);

// Returns `split` if it fits and needs less memory than `whole`, and otherwise `whole`. Splitting needs fp32
// gradient sums, which can take more memory than it saves.
Scenario whole_or_split(const Model& model, const Scenario& whole, const Scenario& split,
                        const AvailableMemory& available);

// Decides whether to split. Micro-batches stay whole if those that the run will really have fit with a
// margin, or if splitting them would save nothing. The caller must still check that the result fits. Every
// rank must call it, outside Job::together.
SplitDecision decide_splits(Job& job, const Model& model, const Scenario& whole,
                            const AvailableMemory& available, const TrainingSteps& steps,
                            const HeldOutBatches& held_out);

// Turns that decision into the predicates that the run applies to each batch.
MemoryBudget budget_of(const Model& model, const Scenario& whole, const SplitDecision& decision,
                       const AvailableMemory& available);

}  // namespace strain
