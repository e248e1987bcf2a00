#pragma once

#include "trainer/run/load.h"
#include "trainer/run/reference/reference_file.h"
#include "trainer/run/reference/reference_pass.h"
#include "trainer/run/saving/stop_conditions.h"

namespace strain {

// Fills a run's Reference for the steps that are left and for the held-out examples. It does nothing if the
// task needs none. Every rank must make the same calls.
class ReferenceFiller {
 public:
  // Loads what earlier jobs have stored. Fails the job if the rest needs a model that the user has not given.
  // `reference` and `run` must outlive it.
  ReferenceFiller(Reference& reference, const PreparedRun& run, const Sampler& sampler,
                  const MemoryBudget& budget, const DataGroup& group);

  // Computes the rest with the engine, which holds the starting weights meanwhile. Returns false if a signal
  // or the time limit stops that; the next job then goes on from there.
  bool compute_missing(Engine& engine, Communicator& communicator, TimeBudget& time_budget);

 private:
  bool run_pass(Inference& inference, TimeBudget& time_budget);

  Reference& reference_;
  const PreparedRun& run_;
  ReferenceFile file_;
  ReferencePass pass_;
};

}  // namespace strain
