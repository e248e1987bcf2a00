// What one task gets. The plugin and `strainctl exec` differ only in how they learn the inputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spank/base/environment.h"
#include "spank/node/network.h"
#include "spank/placement/gpu_choice.h"
#include "spank/placement/grant.h"
#include "spank/step/options.h"
#include "spank/step/rendezvous.h"

namespace strain::spank {

// The same on every node.
struct Step {
  Options options;
  Settings settings;
  Rendezvous rendezvous;
  Words command;
  bool user_binds = false;  // --cpu-bind was given

  const std::string& network() const { return options.network.empty() ? settings.network : options.network; }
};

// The same for every task of a node.
struct Node {
  Machine machine;              // without cores if it could not be read
  std::string machine_problem;  // why not
  std::string host_name;
  std::vector<Interface> interfaces;
  std::vector<int> step_cores;  // in Slurm's numbering; empty if unknown
  int step_core_count = 0;      // 0 if Slurm does not confine the tasks to them
  int job_core_count = 0;
  GpuList step_gpus;  // before Slurm binds any task to some of them; only the plugin knows these
  NodeGpus gpus;      // from survey_gpus(), which each task calls for itself

  // A step can run without a topology, so a failure only sets machine_problem.
  void read_machine(const std::string& xml_file);
};

struct Warning {
  std::string topic;  // of the warnings from a step's nodes, the user needs one for each topic
  std::string text;
};

struct TaskPlan {
  Environment environment;
  int rank = 0;
  int local_rank = 0;
  Placement placement;
  bool binds = false;
  std::string map_line;
  std::vector<Warning> warnings;  // they hold for the whole node
};

// A pure function. `environment` is what Slurm would give the task. Throws Refusal.
TaskPlan plan_task(const Step& step, const Node& node, const CpuLimits& limits, Environment environment);

// Plans for the calling process, binds it, and prints its line of the map if that was asked for.
TaskPlan prepare_task(const Step& step, const Node& node, Environment environment);

// "gpu=0000:c1:00.0 cpus=48-55 numa=3 nic=hsi0"
std::string placement_text(const Machine& machine, const Placement& placement, const char* without_gpu);

}  // namespace strain::spank
