// srun's few calls to the controller. Their number does not depend on the size of the step.
#pragma once

#include <cstdint>

#include "spank/rendezvous.h"

namespace strain::spank {

struct StepId {
  uint32_t job = 0;
  uint32_t step = 0;
};

// `id` may be any component of a heterogeneous job, whose first is `first_job`. Throws Refusal.
Rendezvous find_rendezvous(StepId id, uint32_t first_job, const Options& options, const Settings& settings);

// Sends SIGKILL. The controller ignores this for a job that it is ending itself, which so keeps its KillWait.
void kill_step(StepId id);

}  // namespace strain::spank
