// Which cores and memory each of a node's tasks gets: a pure function.
#pragma once

#include <optional>
#include <vector>

#include "spank/placement/machine.h"

namespace strain::spank {

enum class Binding {
  kAuto,  // equal shares of all the granted cores, those next to the GPU first
  kCore,  // the same shares, less the cores that are not nearest to the GPU
  kNuma,  // every granted core of the NUMA nodes that kCore would use; neighbours share them
  kNone,
};

// A position in Machine::gpus, or nothing for a GPU that could not be identified.
using GpuIndex = std::optional<int>;

struct Placement {
  GpuIndex gpu;
  CpuSet cpus;
  int threads = 1;        // the cores that are this task's to keep busy
  std::vector<int> numa;  // where its nearest cores are
  Words nics;
};

// Task i is placed next to gpus[i], if there is one. The tasks get disjoint sets of whole cores (as far as
// `granted` holds them whole) unless they outnumber the cores, which they then share evenly. Throws Refusal
// if nothing of the machine is granted.
std::vector<Placement> place(const Machine& machine, const CpuSet& granted, const std::vector<GpuIndex>& gpus,
                             int tasks, Binding binding = Binding::kAuto);

// Describes CPUs that someone else chose for a task.
Placement describe_placement(const Machine& machine, const CpuSet& cpus, GpuIndex gpu);

}  // namespace strain::spank
