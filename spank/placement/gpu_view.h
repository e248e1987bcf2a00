// Works out which GPUs a task can use, in the order in which CUDA or ROCm will number them.
//
// Slurm's variables are not enough for this. Under ConstrainDevices, every task that Slurm binds to one GPU
// has CUDA_VISIBLE_DEVICES=0, and its SLURM_STEP_GPUS names the step's first GPU. Only the task's device
// cgroup shows which GPU it really has.
#pragma once

#include <string>
#include <vector>

#include "spank/base/environment.h"
#include "spank/placement/machine.h"

namespace strain::spank {

// The GPUs that Slurm's variables list. Entries at the same position describe the same GPU.
struct GpuList {
  Words ids;      // SLURM_STEP_GPUS
  Words handles;  // CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES: device indexes or UUIDs

  static GpuList from(const Environment& environment);
};

// A task's GPUs by device index. Each is a PCI address, or Slurm's name for a GPU that cannot be identified.
using GpuView = Words;

// `granted` is the number of GPUs that the step has on this node. `openable` holds the PCI addresses of the
// GPUs that the task may open, in bus order.
GpuView gpu_view(const Machine& machine, const GpuList& list, int granted, const Words& openable);

// The GPU views of all the tasks on a node.
struct NodeGpus {
  int granted = 0;
  std::vector<GpuView> views;  // by local rank
  bool peers_missing = false;  // the other tasks did not answer, so every view is a copy of the caller's
};

}  // namespace strain::spank
