// Warns of host settings that would make collectives slow, or make them fail later.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain {

class Job;

// Checks this process's limits, and the /sys and /dev under `root`. The network is checked only if
// `across_nodes`.
std::vector<std::string> local_warnings(const std::filesystem::path& root, bool across_nodes);

// Collects the warnings of all ranks, which must each be one line. Returns each warning once, with the hosts
// that it concerns. Every rank must call it.
std::vector<std::string> gather_warnings(Job& job, const std::vector<std::string>& mine);

// Checks every host of the job, and returns the gathered warnings. With `for_any_job`, it includes those that
// would concern only a job on several nodes.
std::vector<std::string> host_warnings(Job& job, bool for_any_job);

}  // namespace strain
