#include "tests/cluster/probe.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "tests/support/catch.h"

namespace strain::test {

Command Probe::command(int together) const {
  return {source_dir() / "tests/cluster/probe.sh", folder_.path(), std::to_string(together)};
}

std::string Probe::shell_line(int together) const {
  std::string line;
  for (const auto& word : command(together)) line += "'" + word + "' ";
  return line;
}

std::vector<Task> Probe::tasks() const {
  std::vector<Task> found;
  for (const auto& file : std::filesystem::directory_iterator(folder_.path())) {
    std::istringstream lines(contents(file));
    Task& task = found.emplace_back();
    for (std::string line; std::getline(lines, line);) {
      task.values[line.substr(0, line.find('='))] = line.substr(line.find('=') + 1);
    }
  }
  std::ranges::sort(found, {}, [](const Task& task) {
    const auto id = [&](const char* name) { return std::strtol(task[name].c_str(), nullptr, 10); };
    return std::tuple(id("SLURM_JOB_ID"), id("SLURM_STEP_ID"), id("SLURM_PROCID"));
  });
  return found;
}

std::string ProbedStep::all(const std::string& name) const {
  std::string values;
  for (const Task& task : tasks) values += (values.empty() ? "" : " ") + task[name];
  return values;
}

ProbedStep probe(const Cluster& cluster, const Command& launcher, const RunOptions& options) {
  const Probe program;
  return {cluster.run_ok(launcher + program.command(), options), program.tasks()};
}

ProbedStep probe_script(const Cluster& cluster, const Command& allocator, const std::string& script) {
  const Probe program;
  const ScratchDir folder;
  const std::string wrapper = folder.write("probe", "#!/bin/sh\nexec " + program.shell_line() + "\n");
  const std::string file = folder.write("script", "#!/bin/bash -e\nPROBE=" + wrapper + "\n" + script + "\n");
  for (const auto& path : {wrapper, file})
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  if (allocator.at(0) != "sbatch") return {cluster.run_ok(allocator + Command{file}), program.tasks()};
  if (cluster.run_batch(allocator + Command{"--output=" + folder / "log", file}).status != 0) {
    throw std::runtime_error("the batch job failed:\n" + contents(folder / "log"));
  }
  return {.tasks = program.tasks()};
}

void skip_unless_root() {
  if (geteuid() != 0) skip("needs root, to change a host of the cluster");
}

Command words(const std::string& line) {
  std::istringstream stream(line);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::string write_topology(const ScratchDir& folder, const std::string& shape, int gpus_per_numa) {
  const Command script{source_dir() / "tests/cluster/topology.sh", shape, std::to_string(gpus_per_numa)};
  return folder.write("topology.xml", run_ok(script).out);
}

}  // namespace strain::test
