// The steps of a run that concern its best checkpoint. Every rank must call each of them.
#pragma once

#include "trainer/run/load.h"

namespace strain {

// Fails the job if the evaluation lacks the metric. It evaluates one example to find out.
void require_best_metric(const PreparedRun& run, const Evaluator* evaluator, Inference inference,
                         const MemoryBudget& budget);

// Returns the record that this job goes on from, or nothing if it follows no metric. The record starts
// afresh, with a warning, if its values no longer compare or its checkpoint is gone.
std::optional<BestSoFar> resume_best(const PreparedRun& run);

// Replaces the engine's master weights by those of this step's checkpoint in the output folder. After that
// the engine serves only to write the model.
void restore_master_weights(const PreparedRun& run, Engine& engine, int64_t step);

}  // namespace strain
