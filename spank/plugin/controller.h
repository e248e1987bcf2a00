// The plugin's calls to Slurm's controller. Their number does not depend on the size of the step.
#pragma once

#include <cstdint>

#include "spank/plugin/slurm_api.h"
#include "spank/step/rendezvous.h"

namespace strain::spank {

// Returns the layout of the component that holds rank 0, and changes `id` to name that component. On entry
// `id` may name any component of a heterogeneous job, whose first component is `first_job`. Throws Refusal.
Layout find_layout(StepId& id, uint32_t first_job);

// Throws Refusal.
Rendezvous find_rendezvous(StepId id, const Layout& layout, const Options& options, const Settings& settings);

// The controller ignores this if it is already ending the job, so such a job keeps its full KillWait.
void signal_step(StepId id, uint16_t signal);

}  // namespace strain::spank
