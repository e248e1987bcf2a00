#pragma once

#include "trainer/run/load.h"
#include "trainer/tasks/reference.h"

namespace strain {

// If the task needs a reference, this fills it for the steps that are left and for the held-out examples.
// What no earlier job has stored is computed by the engine, which holds the starting weights meanwhile. It
// returns false if a signal or the time limit stops that; the next job then goes on from there. Every rank
// must call it.
bool fill_reference(Reference& reference, const PreparedRun& run, const Sampler& sampler,
                    const MemoryBudget& budget, Engine& engine, Communicator& communicator);

}  // namespace strain
