// Gives each of a node's tasks a GPU of its own, among those that it can use: a pure function.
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
  std::string name;                // the same GPU, for a message
  std::vector<GpuIndex> place_by;  // the `gpus` of place(), which are the same for all of the node's tasks
};

// Throws Refusal if the tasks cannot each have a GPU of their own.
GpuChoice choose_gpu(const Machine& machine, const NodeGpus& gpus, int local_rank);

}  // namespace strain::spank
