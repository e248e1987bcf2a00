// The calling process's CPU affinity and memory policy, both of which survive exec.
#pragma once

#include "spank/placement/grant.h"

namespace strain::spank {

// Everything but slurm_masks.
CpuLimits own_cpu_limits();

bool bind_cpus(const CpuSet& cpus);

// Allocations go to the NUMA node while it has room. A policy that is already set, by --mem-bind say, stays.
void prefer_memory(int numa);

}  // namespace strain::spank
