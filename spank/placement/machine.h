// Describes a node's hardware as plain data. node/discovery.h fills it in.
#pragma once

#include <string>
#include <vector>

#include "spank/base/text.h"
#include "spank/placement/cpu_set.h"

namespace strain::spank {

struct Core {
  CpuSet cpus;
  int numa = 0;  // the kernel's number for the NUMA node that holds this core's ordinary memory
};

struct Gpu {
  std::string address;  // the PCI address, such as 0000:c1:00.0
  std::string uuid;     // lower case, without "GPU-"; empty where unknown
  std::string file;     // /dev/nvidia0 or /dev/dri/renderD128; empty if no driver offers the GPU
  // The sets of CPUs near the GPU, from the nearest to the widest: for example those of its cache, its NUMA
  // node and its socket.
  std::vector<CpuSet> localities;
  Words nics;  // the nearest NICs; several if they are equally near
};

struct Nic {
  std::string name;
  CpuSet cpus;  // the CPUs nearest to it
};

struct Machine {
  std::vector<Core> cores;  // all cores, allowed or not, in hwloc's order, which Slurm also uses
  CpuSet allowed;           // the CPUs that the reading process's cgroup allows
  std::vector<Gpu> gpus;    // in PCI bus order
  std::vector<Nic> nics;    // only the best kind present: a fabric, else RDMA over Ethernet, else any
  bool is_this_host = false;
};

}  // namespace strain::spank
