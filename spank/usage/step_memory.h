// Finds how much memory a step uses on this node, from its cgroup.
#pragma once

#include <string>

#include "spank/base/environment.h"
#include "spank/usage/figures.h"

namespace strain::spank::usage {

// Returns the memory.stat of the step's cgroup, or "" if Slurm has not put this process in one. `root` is a
// prefix for "/proc" and "/sys".
std::string find_memory_statistics(const Environment& slurm, const std::string& root = "");

// Returns the cgroup's anonymous and shared memory. The cgroup's own peak would not do, because it includes
// the page cache, which grows up to the limit in any job that reads enough data.
Measured cgroup_memory_bytes(const std::string& statistics_file);

}  // namespace strain::spank::usage
