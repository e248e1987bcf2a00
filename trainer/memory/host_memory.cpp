#include "trainer/memory/host_memory.h"

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "posix/environment.h"
#include "trainer/config/words.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

// Returns the bytes that a line such as "MemTotal:  1024 kB" gives, or 0 if the file has no such line.
int64_t listed_bytes(const fs::path& file, std::string_view label) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(label)) return std::strtoll(line.c_str() + label.size(), nullptr, 10) << 10;
  }
  return 0;
}

int64_t slurm_number(const char* variable) {
  return std::llround(config::to_number(environment_variable(variable), config::kCount).value_or(0));
}

// Returns the memory that Slurm has granted on this node, or 0 if it sets no limit.
int64_t slurm_grant_bytes() {
  const int64_t per_node = slurm_number("SLURM_MEM_PER_NODE");
  const int64_t mebibytes =
      per_node > 0 ? per_node : slurm_number("SLURM_MEM_PER_CPU") * slurm_number("SLURM_CPUS_ON_NODE");
  return std::min(mebibytes, INT64_MAX >> 20) << 20;
}

// Returns the files that hold the memory limits of this process's cgroup and its ancestors. Some may not
// exist, because a container sees its own cgroup as the root, while /proc gives the host's path for it.
std::vector<fs::path> cgroup_limit_files(const fs::path& root) {
  std::vector<fs::path> files;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
    const bool unified = controllers.empty();
    if (!unified && std::ranges::count(config::split(controllers, ','), "memory") == 0) continue;
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    for (const fs::path& name : "." / fs::path(group).relative_path()) {
      folder /= name;
      files.push_back(folder / (unified ? "memory.max" : "memory.limit_in_bytes"));
    }
  }
  return files;
}

int64_t process_limit_bytes(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT64_MAX));
}

}  // namespace

HostMemory measure_host_memory(int node_ranks, const fs::path& root) {
  HostMemory available;
  // Only anonymous pages count as used, because the kernel can drop pages that are backed by files.
  const auto consider = [&](const char* name, int64_t limit_bytes,
                            std::string_view in_use = "RssAnon:", bool is_ulimit = false) {
    const int64_t left =
        limit_bytes / (is_ulimit ? 1 : node_ranks) - listed_bytes(root / "proc/self/status", in_use);
    if (limit_bytes > 0 && left < available.bytes) available = {left, limit_bytes, name, is_ulimit};
  };
  consider("the node's memory", listed_bytes(root / "proc/meminfo", "MemTotal:"));
  consider("the job's --mem", slurm_grant_bytes());
  for (const fs::path& file : cgroup_limit_files(root)) {
    int64_t limit_bytes = 0;  // It stays 0 if the file says "max".
    std::ifstream(file) >> limit_bytes;
    consider("the cgroup's limit", limit_bytes);
  }
  consider("ulimit -d", process_limit_bytes(RLIMIT_DATA), "VmData:", /*is_ulimit=*/true);
  consider("ulimit -v", process_limit_bytes(RLIMIT_AS), "VmSize:", /*is_ulimit=*/true);
  available.bytes = std::max<int64_t>(available.bytes, 0);
  return available;
}

}  // namespace strain
