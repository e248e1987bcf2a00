// The CPUs that Slurm granted a step on this node, in the kernel's numbers.
#pragma once

#include <vector>

#include "spank/placement/machine.h"

namespace strain::spank {

struct CpuLimits {
  CpuSet host;         // every CPU that this host has
  CpuSet inherited;    // the task's affinity: its own slice under task/affinity, slurmd's otherwise
  CpuSet cgroup;       // the most that the kernel would let it have
  CpuSet slurm_masks;  // all that task/affinity gave the step's tasks here; empty without that plugin
};

// `step_cores` are in Slurm's numbering, and empty if unknown.
CpuSet granted_cpus(const Machine& machine, const std::vector<int>& step_cores, const CpuLimits& limits);

}  // namespace strain::spank
