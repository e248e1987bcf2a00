#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace strain {

// How much more host memory this process may take, and which limit is the tightest.
struct HostMemory {
  int64_t bytes = INT64_MAX;        // what is left for this process
  int64_t limit_bytes = INT64_MAX;  // the whole limit
  std::string limit_name;           // such as "the cgroup's limit"
  bool is_ulimit = false;           // if so, asking Slurm for more memory would not help
};

// Finds the tightest of these limits: the node's memory, the process's cgroup and its ancestors, Slurm's
// --mem, and ulimit. All but ulimit are shared evenly among the node's ranks. `root` is the folder that holds
// proc/ and sys/.
HostMemory measure_host_memory(int node_ranks, const std::filesystem::path& root = "/");

}  // namespace strain
