// What in a host's set-up would make collectives slow, or make them fail later on.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain {

class Job;

// Of this process and of the /sys and /dev under `root`. The network matters only `across_nodes`.
std::vector<std::string> local_warnings(const std::filesystem::path& root, bool across_nodes);

// Every rank's warnings of one line, each once and with its hosts. Every rank must call it.
std::vector<std::string> gather_warnings(Job& job, const std::vector<std::string>& mine);

// Those of all the hosts, gathered. With `for_any_job`, also those that would only concern a job on more
// nodes than this one.
std::vector<std::string> host_warnings(Job& job, bool for_any_job);

}  // namespace strain
