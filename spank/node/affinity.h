// Reads and sets this process's CPU affinity and memory policy. Both survive exec.
#pragma once

#include "spank/placement/grant.h"

namespace strain::spank {

// Returns the limits on this process's CPUs. The caller must fill in `slurm_masks`.
CpuLimits own_cpu_limits();

// Sets the affinity. Returns false if the kernel refuses it.
bool bind_cpus(const CpuSet& cpus);

// Makes allocations use the NUMA node while it has room. Does nothing if a policy is already set, for example
// by --mem-bind.
void prefer_memory(int numa);

}  // namespace strain::spank
