// Decides which cores and memory each task on a node gets. Like the rest of this folder, it does no I/O.
#pragma once

#include <optional>
#include <vector>

#include "spank/placement/machine.h"

namespace strain::spank {

enum class Binding {
  kAuto,  // equal shares of all the granted cores, those next to the GPU first
  kCore,  // the same shares, without the cores that are not nearest to the GPU
  kNuma,  // all granted cores of the NUMA nodes that kCore would use, shared among tasks
  kNone,
};

// A position in Machine::gpus, or nothing for a GPU that could not be identified.
using GpuIndex = std::optional<int>;

struct Placement {
  GpuIndex gpu;
  CpuSet cpus;
  int threads = 1;        // the number of cores that this task should keep busy
  std::vector<int> numa;  // the NUMA nodes of its nearest cores
  Words nics;
};

// Places task i next to gpus[i], if that exists. The tasks get disjoint sets of whole cores (or as much of
// each core as `granted` contains). If there are more tasks than cores, they share the cores evenly. Throws
// Refusal if none of the machine's CPUs is granted.
std::vector<Placement> place(const Machine& machine, const CpuSet& granted, const std::vector<GpuIndex>& gpus,
                             int tasks, Binding binding = Binding::kAuto);

// Returns the placement of a task whose CPUs were chosen by Slurm or by the user.
Placement describe_placement(const Machine& machine, const CpuSet& cpus, GpuIndex gpu);

}  // namespace strain::spank
