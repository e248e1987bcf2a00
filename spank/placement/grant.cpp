#include "spank/placement/grant.h"

#include <algorithm>

namespace strain::spank {

CpuSet granted_cpus(const Machine& machine, const std::vector<int>& step_cores, const CpuLimits& limits) {
  const bool slurm_binds = limits.slurm_masks.any();
  // Where Slurm binds nothing, whatever confines slurmd is meant for its tasks too. The kernel's limits say
  // nothing about the CPUs of a recorded machine larger than this host.
  CpuSet reach = slurm_binds ? limits.cgroup : limits.inherited;
  if (!machine.is_this_host && (machine.allowed & ~limits.host).any()) reach = machine.allowed;
  if (step_cores.empty()) return slurm_binds ? limits.slurm_masks & reach : reach;

  std::vector<CpuSet> reachable;
  for (const Core& core : machine.cores) {
    if (intersects(core.cpus, reach)) reachable.push_back(core.cpus);
  }
  const bool same_numbering = std::ranges::all_of(step_cores, [&](size_t core) {
    return core < machine.cores.size() && intersects(machine.cores[core].cpus, reach);
  });

  // A node that slurm.conf describes unlike the hardware is counted within what can be reached, and wraps
  // around as it does in task/affinity.
  CpuSet granted;
  if (same_numbering) {
    for (const int core : step_cores) granted |= machine.cores[core].cpus;
  } else if (step_cores.size() >= reachable.size()) {
    granted = reach;
  } else {
    for (const int core : step_cores) granted |= reachable[core % reachable.size()];
  }
  // Slurm's own masks lie outside only if its "cores" are something else, such as hardware threads.
  if (slurm_binds && (!same_numbering || (limits.slurm_masks & ~granted).any())) granted = limits.slurm_masks;
  return granted & reach;
}

}  // namespace strain::spank
