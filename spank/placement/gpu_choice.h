// Gives each task on a node its own GPU, chosen from those that the task can use.
#pragma once

#include <string>
#include <vector>

#include "spank/placement/gpu_view.h"
#include "spank/placement/placement.h"

namespace strain::spank {

struct GpuChoice {
  int granted = 0;                 // how many GPUs the step has on this node
  bool peers_hidden = false;       // whether Slurm shows any task only some of them
  int device = 0;                  // this task's GPU, as an index among those that it sees
  GpuIndex gpu;                    // the same GPU on the machine, if it is identified
  std::string name;                // the same GPU's name, for messages
  std::vector<GpuIndex> place_by;  // the `gpus` argument of place(); the same for all tasks on the node
};

// Throws Refusal if the tasks cannot each have a GPU of their own.
GpuChoice choose_gpu(const Machine& machine, const NodeGpus& gpus, int local_rank);

}  // namespace strain::spank
