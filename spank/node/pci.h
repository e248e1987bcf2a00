// Lists the GPUs and NICs on a node's PCI bus, from their attributes in sysfs.
//
// hwloc finds the same devices, but it reads every device's configuration space. That takes milliseconds for
// each device in a virtual machine, and wakes sleeping devices.
#pragma once

#include <string>
#include <vector>

#include "spank/base/text.h"
#include "spank/placement/cpu_set.h"

namespace strain::spank {

struct PciDevice {
  std::string address;  // 0000:c1:00.0
  unsigned class_id = 0;
  unsigned vendor = 0;
  unsigned model = 0;
  Words bridges;                   // the bridges above it, from the host bridge down; unique on a node
  std::vector<CpuSet> localities;  // the sets of CPUs near it, nearest first; empty if unknown
  std::string rdma_name;           // mlx5_0
  std::string net_name;            // eth0
  std::string uuid;                // set only if a recorded topology has it
};

inline constexpr unsigned kNetworkClass = 0x02, kDisplayClass = 0x03, kAcceleratorClass = 0x12;
inline constexpr unsigned kOldInfiniBand = 0x0c06;  // a class and its subclass

// Returns the devices in no particular order, each with only its nearest locality. `root` is a prefix for
// "/sys".
std::vector<PciDevice> read_pci_devices(const std::string& root);

// Returns the device's render node in /dev/dri, which compute programs open, or "" if it has none.
std::string render_node_of(const std::string& address);

}  // namespace strain::spank
