// Runs steps on a cluster and tells what their tasks saw.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/cluster/cluster.h"

namespace strain::test {

// A task's variables, and "cpus" and "memory" for its affinity and memory policy.
struct Task {
  std::map<std::string, std::string> values;

  // "unset" for one that it lacks.
  std::string operator[](const std::string& name) const {
    return values.contains(name) ? values.at(name) : "unset";
  }
};

class Probe {
 public:
  // The program to give srun. Each task waits until `together` of them have started.
  Command command(int together = 0) const;
  std::string shell_line(int together = 0) const;

  // Those that have run, by job, step and task id.
  std::vector<Task> tasks() const;

 private:
  ScratchDir folder_;
};

struct ProbedStep {
  Outcome outcome;
  std::vector<Task> tasks;

  // One variable of every task, with spaces between.
  std::string all(const std::string& name) const;
};

// Runs `launcher`, which must succeed, with a probe for its program.
ProbedStep probe(const Cluster& cluster, const Command& launcher, const RunOptions& options = {});

// The same for a shell script, in which $PROBE is the probe, run by `allocator`: salloc or sbatch.
ProbedStep probe_script(const Cluster& cluster, const Command& allocator, const std::string& script);

// Call it before starting a cluster, which a skipped test would leave running.
void skip_unless_root();

// A line's words, for commands that need no quotes.
Command words(const std::string& line);

inline std::string twice_at_once(const std::string& line) { return line + "& " + line + "; wait"; }

// Writes the XML of a made-up machine into the folder, and returns its path. See topology.sh.
std::string write_topology(const ScratchDir& folder, const std::string& shape, int gpus_per_numa);

}  // namespace strain::test
