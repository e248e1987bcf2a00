// Plans a run's memory, and loads its model into the engine.
#pragma once

#include "trainer/data/sampler.h"
#include "trainer/run/evaluation.h"
#include "trainer/run/prepare.h"
#include "trainer/zero/engine.h"

namespace strain {

struct MemoryPlan {
  MemoryBudget budget;  // which batches must be split
  Plan plan;            // where the parameters, gradients and optimizer state live
  std::string reason;   // why the run has this plan, for the user
};

// Settles the open choices of the run's settings, and fails the job if the run cannot fit. `evaluator` may be
// null. Every rank must call it.
MemoryPlan plan_memory(PreparedRun& run, Communicator& communicator, const Sampler& sampler,
                       const Evaluator* evaluator);

// Prints the lines that a run starts with.
void describe_run(const PreparedRun& run, const Communicator& communicator, const MemoryPlan& memory);

// Loads the checkpoint, or else the starting weights. The arguments must outlive the engine. Every rank must
// call it.
std::unique_ptr<Engine> load_engine(const PreparedRun& run, Communicator& communicator,
                                    const MemoryPlan& memory);

}  // namespace strain
