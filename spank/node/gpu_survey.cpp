#include "spank/node/gpu_survey.h"

#include <unistd.h>

#include <algorithm>

#include "spank/node/exchange.h"

namespace strain::spank {
namespace {

// Slurm starts a node's tasks together, so these timeouts expire only if a script delays one of them. A task
// that sees all of the step's GPUs waits less, since the other tasks nearly always see the same GPUs.
constexpr int kBoundWaitSeconds = 20, kUnboundWaitSeconds = 3;

// Returns the PCI addresses of the GPUs whose device files this process may open, in bus order.
Words openable_gpus(const Machine& machine) {
  Words addresses;
  for (const Gpu& gpu : machine.gpus) {
    // access() asks the device cgroup as open() does, but does not wake the GPU, which can take seconds.
    if (access(gpu.file.c_str(), R_OK | W_OK) == 0) addresses.push_back(gpu.address);
  }
  return addresses;
}

// With --gpu-bind=none on a shared node, Slurm 26.05 lists only some of the step's GPUs, the same ones to
// every task, though the cgroup lets each task open them all.
bool slurm_listed_too_few(const Machine& machine, const NodeGpus& gpus, const Words& openable) {
  const GpuView& first = gpus.views.front();
  return std::ssize(openable) == gpus.granted && openable.size() < machine.gpus.size() &&
         first.size() < gpus.views.size() && std::ranges::count(gpus.views, first) == std::ssize(gpus.views);
}

}  // namespace

NodeGpus survey_gpus(const Machine& machine, const Environment& environment, const GpuList& step) {
  GpuList list = GpuList::from(environment);
  if (list.ids.empty() && !step.ids.empty()) list = step;
  const int count = to_number(environment.get("SLURM_GPUS_ON_NODE")).value_or(0);
  const Words openable = openable_gpus(machine);
  const GpuView own = gpu_view(machine, list, count, openable);
  if (own.empty()) return {};

  const Words ranks = split(environment.get("SLURM_GTIDS"), ",");
  const int tasks = static_cast<int>(ranks.size());
  NodeGpus gpus{.granted = std::max(count, static_cast<int>(list.ids.size())),
                .views = std::vector<GpuView>(tasks, own)};
  if (tasks < 2 || tasks > gpus.granted) return gpus;

  // The node's first rank is part of the name, to distinguish the components of a heterogeneous step.
  const std::string name = environment.get("SLURM_JOB_ID") + "." + environment.get("SLURM_STEP_ID") + " " +
                           ranks[0] + " " + environment.get("SLURMD_NODENAME");
  const bool bound = std::ssize(own) < gpus.granted;
  const auto lines = exchange_on_node(name, environment.number("SLURM_LOCALID"), tasks, join(own, ","),
                                      bound ? kBoundWaitSeconds : kUnboundWaitSeconds);
  gpus.peers_missing = bound && !lines;
  for (int task = 0; lines && task < tasks; ++task) gpus.views[task] = split(lines->at(task), ",");
  if (lines && slurm_listed_too_few(machine, gpus, openable)) gpus.views.assign(tasks, openable);
  return gpus;
}

}  // namespace strain::spank
