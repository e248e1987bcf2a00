#include "spank/usage/step_memory.h"

#include <algorithm>
#include <filesystem>

namespace strain::spank::usage {

std::string find_memory_statistics(const Environment& slurm, const std::string& root) {
  const std::string step = "/step_" + slurm.get("SLURM_STEP_ID") + "/";
  for (const std::string& line : split(read_file(root + "/proc/self/cgroup").value_or(""), "\n")) {
    // A line has the form "ID:CONTROLLERS:PATH". Cgroup v2 lists no controllers.
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && std::ranges::count(split(controllers, ","), "memory") == 0) continue;
    const std::string path = line.substr(second + 1) + "/";
    const size_t found = path.rfind(step);
    if (found == std::string::npos) continue;
    // Under cgroup v2, the step's folder also holds slurmstepd, and the tasks are in "user".
    const size_t end = found + step.size();
    std::filesystem::path file = std::filesystem::path(root + "/sys/fs/cgroup") / controllers;
    file += path.substr(0, end);
    if (path.substr(end).starts_with("user/")) file /= "user";
    file /= "memory.stat";
    if (cgroup_memory_bytes(file)) return file;
  }
  return "";
}

Measured cgroup_memory_bytes(const std::string& statistics_file) {
  const std::string text = read_file(statistics_file).value_or("");
  if (const Measured anonymous = listed_number(text, "total_rss "))  // cgroup v1
    return *anonymous + listed_number(text, "total_shmem ").value_or(0);
  if (const Measured anonymous = listed_number(text, "anon "))
    return *anonymous + listed_number(text, "shmem ").value_or(0);
  return std::nullopt;
}

}  // namespace strain::spank::usage
