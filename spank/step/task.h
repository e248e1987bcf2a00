// Plans one task's environment and binding. The plugin and `strainctl exec` both use it, and differ only in
// how they gather the inputs.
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

// The inputs that are the same on every node.
struct Step {
  Options options;
  Settings settings;
  Rendezvous rendezvous;
  Words command;
  bool user_binds = false;  // --cpu-bind was given

  const std::string& network() const { return options.network.empty() ? settings.network : options.network; }
};

// The inputs that are the same for every task on a node.
struct Node {
  Machine machine;              // has no cores if it could not be read
  std::string machine_problem;  // why it could not be read
  std::string host_name;
  std::vector<Interface> interfaces;
  std::vector<int> step_cores;  // in Slurm's numbering; empty if unknown
  int step_core_count = 0;      // 0 if Slurm does not confine the tasks to them
  int job_core_count = 0;
  GpuList step_gpus;  // the step's GPUs before Slurm binds any task; only the plugin knows these
  NodeGpus gpus;      // from survey_gpus(), which each task calls for itself

  // A step can run without a topology, so a failure only sets machine_problem.
  void read_machine(const std::string& xml_file);
};

struct Warning {
  std::string topic;  // only one warning is printed for each topic, however many nodes send one
  std::string text;
};

struct TaskPlan {
  Environment environment;
  int rank = 0;
  int local_rank = 0;
  Placement placement;
  bool binds = false;
  std::string map_line;
  std::vector<Warning> warnings;  // these apply to the whole node
};

// Returns the plan without applying it. `environment` is what Slurm would give the task. Throws Refusal.
TaskPlan plan_task(const Step& step, const Node& node, const CpuLimits& limits, Environment environment);

// Makes the plan for the calling process, binds the process, and prints its line of the map if
// --deepspeed-map was given.
TaskPlan prepare_task(const Step& step, const Node& node, Environment environment);

// Returns text such as "gpu=0000:c1:00.0 cpus=48-55 numa=3 nic=hsi0". `without_gpu` is shown if the placement
// has no GPU.
std::string placement_text(const Machine& machine, const Placement& placement, const char* without_gpu);

}  // namespace strain::spank
