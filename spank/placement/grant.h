// Works out which CPUs Slurm granted to a step on this node, in the kernel's numbering.
#pragma once

#include <vector>

#include "spank/placement/machine.h"

namespace strain::spank {

struct CpuLimits {
  CpuSet host;         // every CPU that this host has
  CpuSet inherited;    // the task's affinity: its own slice under task/affinity, slurmd's otherwise
  CpuSet cgroup;       // the CPUs that the task's cgroup allows
  CpuSet slurm_masks;  // the union of task/affinity's masks on this node; empty without that plugin
};

// `step_cores` are in Slurm's numbering, and empty if unknown.
CpuSet granted_cpus(const Machine& machine, const std::vector<int>& step_cores, const CpuLimits& limits);

}  // namespace strain::spank
