#include "spank/node/affinity.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>

namespace strain::spank {
namespace {

using KernelMask = std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE>;

CpuSet own_affinity() {
  KernelMask mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  CpuSet cpus;
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) cpus[cpu] = CPU_ISSET_S(cpu, sizeof mask, mask.data());
  return cpus;
}

}  // namespace

CpuLimits own_cpu_limits() {
  CpuLimits limits{.host = ~(CpuSet().set() << sysconf(_SC_NPROCESSORS_CONF)), .inherited = own_affinity()};
  // Asking for every CPU reveals the cgroup's limit, because the kernel reduces the request to it. This works
  // with either version of cgroups, wherever they are mounted.
  bind_cpus(CpuSet().set());
  limits.cgroup = own_affinity();
  bind_cpus(limits.inherited);
  return limits;
}

bool bind_cpus(const CpuSet& cpus) {
  KernelMask mask{};
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (cpus[cpu]) CPU_SET_S(cpu, sizeof mask, mask.data());
  }
  return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

void prefer_memory(int numa) {
  int policy = MPOL_DEFAULT;
  if (syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0) != 0 || policy != MPOL_DEFAULT) return;
  constexpr size_t kWordBits = sizeof(unsigned long) * CHAR_BIT;
  std::vector<unsigned long> nodes(numa / kWordBits + 1);
  nodes.back() = 1UL << numa % kWordBits;
  // This fails if the cgroup does not allow the node. The default policy, which uses memory local to the
  // core, is then the best choice anyway.
  syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes.data(), nodes.size() * kWordBits + 1);
}

}  // namespace strain::spank
