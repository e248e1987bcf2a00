#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace strain {

// What this process may still take of the host's memory, under the tightest of its limits.
struct HostRoom {
  int64_t bytes = INT64_MAX;
  int64_t limit_bytes = INT64_MAX;
  std::string limit_name;  // such as "the cgroup's limit"
};

// Looks at the machine's memory, the cgroup and those above it, Slurm's grant, and the process's own limits.
// All but the last are split evenly among the node's ranks. `root` is where proc/ and sys/ are.
HostRoom find_host_room(int node_ranks, const std::filesystem::path& root = "/");

}  // namespace strain
