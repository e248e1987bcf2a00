// Which GPUs a task can use, as CUDA or ROCm will number them.
//
// Slurm's variables alone do not tell. Under ConstrainDevices, every task that Slurm binds to one GPU has
// CUDA_VISIBLE_DEVICES=0, and its SLURM_STEP_GPUS names the first GPU of the step. Only the task's device
// cgroup has the right one.
#pragma once

#include <string>
#include <vector>

#include "spank/base/environment.h"
#include "spank/placement/machine.h"

namespace strain::spank {

// GPUs as Slurm's variables list them. The two lists run in parallel.
struct GpuList {
  Words ids;      // SLURM_STEP_GPUS
  Words handles;  // CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES: device indexes or UUIDs

  static GpuList from(const Environment& environment);
};

// A task's GPUs by device index. Each is a PCI address, or Slurm's name for a GPU that cannot be identified.
using GpuView = Words;

// A pure function. `granted` is the number of GPUs that the step has on this node.
GpuView gpu_view(const Machine& machine, const GpuList& list, int granted, const Words& openable);

// What all the tasks of a node know of each other.
struct NodeGpus {
  int granted = 0;
  std::vector<GpuView> views;  // by local rank
  bool peers_missing = false;  // the other tasks did not answer, so every view is a copy of the caller's
};

}  // namespace strain::spank
