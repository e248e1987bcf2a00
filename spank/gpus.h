// From what Slurm tells a task about GPUs to the one that it should use.
#pragma once

#include <string>
#include <vector>

#include "spank/environment.h"
#include "spank/options.h"

namespace strain::spank {

// GPUs as Slurm names them. The two lists run in parallel.
struct GpuList {
  Words ids;      // SLURM_STEP_GPUS: positions in the node's list of GPUs, the same in any cgroup
  Words handles;  // CUDA_VISIBLE_DEVICES or its AMD twin: ordinals, which a cgroup renumbers, or UUIDs

  static GpuList from(const Environment& environment);
};

// A refusal that holds for one rank, and perhaps not for its neighbours.
class RankRefusal : public Refusal {
 public:
  using Refusal::Refusal;
};

struct GpuChoice {
  int granted = 0;              // how many the step has on this node
  bool peers_hidden = false;    // whether Slurm shows this task only some of them
  int device = 0;               // the rank's, as an index among those that it sees
  GpuIndex gpu;                 // the rank's
  std::string name;             // the rank's, as Slurm calls it
  std::vector<GpuIndex> seats;  // the GPUs to place the node's tasks around; the same for all of them
  int seat = 0;                 // which of those placements is this task's
};

struct GpuGrant {
  GpuList step;   // all of the step's on this node; unknown to a task that Slurm has bound to some of them
  GpuList task;   // those that this task sees
  int count = 0;  // SLURM_GPUS_ON_NODE
};

// Throws Refusal if the tasks cannot each have a GPU of their own.
GpuChoice choose_gpu(const Machine& machine, GpuOrder order, const GpuGrant& grant, int local_rank,
                     int tasks);

}  // namespace strain::spank
