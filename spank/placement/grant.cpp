#include "spank/placement/grant.h"

#include <algorithm>

namespace strain::spank {

CpuSet granted_cpus(const Machine& machine, const std::vector<int>& step_cores, const CpuLimits& limits) {
  const bool slurm_binds = limits.slurm_masks.any();
  // If Slurm does not bind tasks, any limit on slurmd is meant for its tasks too. The kernel's limits do not
  // apply to a recorded machine that is larger than this host.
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

  // If slurm.conf does not match the hardware, core numbers count among the reachable cores and wrap around,
  // as they do in task/affinity.
  CpuSet granted;
  if (same_numbering) {
    for (const int core : step_cores) granted |= machine.cores[core].cpus;
  } else if (step_cores.size() >= reachable.size()) {
    granted = reach;
  } else {
    for (const int core : step_cores) granted |= reachable[core % reachable.size()];
  }
  // Slurm's own masks fall outside the result only if what it calls cores are something else, such as
  // hardware threads. The masks are then the better guide.
  if (slurm_binds && (!same_numbering || (limits.slurm_masks & ~granted).any())) granted = limits.slurm_masks;
  return granted & reach;
}

}  // namespace strain::spank
