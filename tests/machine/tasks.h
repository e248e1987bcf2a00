// Reads what gpu_probe printed in the emulated node, and checks where the tasks were placed.
#pragma once

#include <algorithm>
#include <set>
#include <sstream>

#include "spank/base/text.h"
#include "spank/placement/cpu_set.h"
#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

namespace strain::test {

// Returns the tasks in rank order. It skips lines that gpu_probe did not print.
inline std::vector<Task> parse_tasks(const std::string& output) {
  std::vector<Task> tasks;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("SLURM_PROCID=")) continue;
    Task& task = tasks.emplace_back();
    for (const std::string& word : words(line)) {
      task.values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    }
  }
  std::ranges::sort(tasks, {}, [](const Task& task) { return std::stoi(task["SLURM_PROCID"]); });
  return tasks;
}

// In the node that scripts/machine.sh builds, buses c1 and c2 are on NUMA node 0, which has CPUs 0-7. Buses
// 41 and 42 are on node 1, which has CPUs 8-15.
inline int numa_node_of(const std::string& gpu_address) { return gpu_address.starts_with("0000:c") ? 0 : 1; }

// Checks that LOCAL_RANK and STRAIN_GPU give each task a GPU that it can open and that no other task has.
// Each task must also have its memory, and at least two whole cores of its own, on that GPU's NUMA node.
inline void check_placement(const std::vector<Task>& tasks) {
  std::set<std::string> taken_gpus;
  spank::CpuSet taken_cpus;
  for (const Task& task : tasks) {
    const std::string gpu = task["STRAIN_GPU"];
    CAPTURE(task["SLURM_PROCID"], task["LOCAL_RANK"], task["sees"], task["cpus"], gpu);
    CHECK(spank::split(task["sees"], ",").at(std::stoi(task["LOCAL_RANK"])) == gpu);
    CHECK(taken_gpus.insert(gpu).second);

    const spank::CpuSet cpus = spank::parse_cpu_list(task["cpus"]).value();
    CHECK_FALSE(spank::intersects(cpus, taken_cpus));
    taken_cpus |= cpus;
    CHECK(cpus.count() >= 4);
    CHECK(task["OMP_NUM_THREADS"] == std::to_string(cpus.count() / 2));
    CHECK((cpus & ~(spank::CpuSet(0xff) << size_t{8} * numa_node_of(gpu))).none());
    CHECK(task["memory"] == "prefer:" + std::to_string(numa_node_of(gpu)));
  }
}

}  // namespace strain::test
