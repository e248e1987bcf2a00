// Runs steps on a cluster, and reports what their tasks saw.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/cluster/cluster.h"

namespace strain::test {

// A task's environment, plus the entries "cpus" and "memory" for its affinity and memory policy.
struct Task {
  std::map<std::string, std::string> values;

  // Returns "unset" for a variable that the task does not have.
  std::string operator[](const std::string& name) const {
    return values.contains(name) ? values.at(name) : "unset";
  }
};

class Probe {
 public:
  // Returns the program to give to srun. Each task waits until `together` tasks have started.
  Command command(int together = 0) const;
  std::string shell_line(int together = 0) const;

  // Returns the tasks that have run, sorted by job, step and task id.
  std::vector<Task> tasks() const;

 private:
  ScratchDir folder_;
};

struct ProbedStep {
  Outcome outcome;
  std::vector<Task> tasks;

  // Returns every task's value of one variable, separated by spaces.
  std::string all(const std::string& name) const;
};

// Runs `launcher`, which must succeed, with the probe as its program.
ProbedStep probe(const Cluster& cluster, const Command& launcher, const RunOptions& options = {});

// Runs a shell script under `allocator`, which is salloc or sbatch. In the script, $PROBE is the probe.
ProbedStep probe_script(const Cluster& cluster, const Command& allocator, const std::string& script);

// Call this before starting a cluster, because skipping a test would leave the cluster running.
void skip_unless_root();

// Splits a command line at spaces. It does not understand quotes.
Command words(const std::string& line);

inline std::string twice_at_once(const std::string& line) { return line + "& " + line + "; wait"; }

// Writes the XML of a made-up machine into the folder, and returns its path. See topology.sh.
std::string write_topology(const ScratchDir& folder, const std::string& shape, int gpus_per_numa);

}  // namespace strain::test
