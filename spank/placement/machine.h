// What placement needs to know of a node, as plain data.
#pragma once

#include <string>
#include <vector>

#include "spank/base/text.h"
#include "spank/placement/cpu_set.h"

namespace strain::spank {

struct Core {
  CpuSet cpus;
  int numa = 0;  // the kernel's number of the node that holds this core's ordinary memory
};

struct Gpu {
  std::string address;  // on the PCI bus: 0000:c1:00.0
  std::string uuid;     // lower case, without "GPU-"; empty where unknown
  std::string file;     // /dev/nvidia0 or /dev/dri/renderD128; empty if no driver offers the GPU
  // The CPUs around the GPU in widening circles, such as its cache, NUMA node and socket.
  std::vector<CpuSet> localities;
  Words nics;  // the nearest; several if they tie
};

struct Nic {
  std::string name;
  CpuSet cpus;  // those next to it
};

struct Machine {
  std::vector<Core> cores;  // in hwloc's order, by which Slurm numbers them; withheld ones too
  CpuSet allowed;           // without what a cgroup withholds from the process that read the machine
  std::vector<Gpu> gpus;    // in PCI bus order
  std::vector<Nic> nics;    // of the best kind present: a fabric, else RDMA over Ethernet, else any
  bool is_this_host = false;
};

}  // namespace strain::spank
