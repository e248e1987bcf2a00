#include "trainer/memory/host_memory.h"

#include <sys/resource.h>

#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace strain::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

TEST_CASE("the tightest limit on the host decides how much memory a rank may use") {
  unsetenv("SLURM_MEM_PER_NODE");
  unsetenv("SLURM_MEM_PER_CPU");
  const ScratchDir root;
  const auto check = [&](const std::string& name, int64_t mebibytes) {
    const HostMemory available = measure_host_memory(2, root.path());
    CHECK_THAT(available.limit_name, has(name));
    CHECK(available.bytes == mebibytes * kMiB);
  };
  root.write("proc/self/status",
             "VmSize:\t 4096 kB\nVmRSS:\t 9999 kB\nRssAnon:\t    1024 kB\nVmData:\t 2048 kB\n");
  root.write("proc/meminfo", "MemTotal:       1024000 kB\n");
  setenv("SLURM_MEM_PER_NODE", "0", 1);
  check("node", 499);

  setenv("SLURM_MEM_PER_CPU", "100", 1);
  setenv("SLURM_CPUS_ON_NODE", "8", 1);
  check("--mem", 399);
  setenv("SLURM_MEM_PER_NODE", "600", 1);
  check("--mem", 299);

  root.write("proc/self/cgroup", "0::/slurm/job_1/step_0/task_0\n");
  root.write("sys/fs/cgroup/slurm/job_1/step_0/task_0/memory.max", "max\n");
  root.write("sys/fs/cgroup/slurm/job_1/memory.max", std::to_string(400 * kMiB));
  root.write("sys/fs/cgroup/slurm/job_2/memory.max", "1");
  check("cgroup", 199);

  root.write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/slurm/job_1\n0::/\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1");
  root.write("sys/fs/cgroup/memory/slurm/job_1/memory.limit_in_bytes", std::to_string(300 * kMiB));
  check("cgroup", 149);

  root.write("proc/self/cgroup", "0::/as/the/host/names/a/container\n");
  root.write("sys/fs/cgroup/memory.max", std::to_string(200 * kMiB));
  check("cgroup", 99);

  rlimit before{};
  getrlimit(RLIMIT_DATA, &before);
  const rlimit lower{64 * kMiB, before.rlim_max};
  REQUIRE(setrlimit(RLIMIT_DATA, &lower) == 0);
  check("ulimit -d", 62);
  setrlimit(RLIMIT_DATA, &before);
}

}  // namespace
}  // namespace strain::test
