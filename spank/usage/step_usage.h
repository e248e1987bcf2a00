// Gathers the figures of all of a step's ranks, and adds them up by node.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "spank/usage/figures.h"

namespace strain::spank::usage {

struct NodeUsage {
  std::string name;
  int cpus = 0;
  double busy_cpus = 0;  // the mean over the whole step
  double peak_memory_bytes = 0;
  // Without a cgroup the peak is the sum of the ranks' peaks, in which shared pages count several times.
  bool memory_from_cgroup = false;
  Measured memory_limit_bytes;
  Traffic traffic;
};

struct StepUsage {
  std::string step;  // JOB.STEP
  bool succeeded = false;
  double seconds = 0;
  int step_ranks = 0;   // including those that have sent no figures
  int ended_ranks = 0;  // those that have sent their final figures
  std::vector<RankFigures> ranks;
  std::vector<NodeUsage> nodes;  // in the order of their first ranks
  std::vector<GpuFigures> gpus;  // in the order of their nodes

  bool is_complete() const { return step_ranks > 0 && ended_ranks == step_ranks; }

  // Returns the sum over all nodes.
  Traffic traffic() const;
};

class Collector {
 public:
  // The line replaces earlier figures for the same rank or GPU. A malformed line leaves them as they were,
  // and the report then says that they are incomplete.
  void add(const std::string& line);

  StepUsage usage(const std::string& step, bool succeeded) const;

 private:
  std::map<int, RankFigures> ranks_;
  std::map<std::string, std::map<std::string, GpuFigures>> gpus_;  // by node and id
};

}  // namespace strain::spank::usage
