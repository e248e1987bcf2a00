// The plugin's few calls to the controller. Their number does not depend on the size of the step.
#pragma once

#include <cstdint>

#include "spank/plugin/slurm_api.h"
#include "spank/step/rendezvous.h"

namespace strain::spank {

// That of the component that holds rank 0. `id` may be any component of a heterogeneous job, whose first is
// `first_job`, and is changed to name that component. Throws Refusal.
Layout find_layout(StepId& id, uint32_t first_job);

// Throws Refusal.
Rendezvous find_rendezvous(StepId id, const Layout& layout, const Options& options, const Settings& settings);

// The controller ignores this for a job that it is ending itself, which so keeps its KillWait.
void signal_step(StepId id, uint16_t signal);

}  // namespace strain::spank
