// The GPUs and NICs on a node's PCI bus, from the attributes that the kernel keeps of them.
//
// hwloc finds the same, but reads every device's configuration space, which takes milliseconds a device in a
// virtual machine and wakes the devices that sleep.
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
  Words bridges;  // those above it, from its host bridge down; the names are unique on a node
  std::vector<CpuSet> localities;  // the CPUs around it, the nearest first; none if the kernel does not say
  std::string rdma_name;           // mlx5_0
  std::string net_name;            // eth0
  std::string uuid;                // where a recorded topology has it
};

inline constexpr unsigned kNetworkClass = 0x02, kDisplayClass = 0x03, kAcceleratorClass = 0x12;
inline constexpr unsigned kOldInfiniBand = 0x0c06;  // with its subclass

// In no order, and with only the nearest circle. `root` stands before "/sys".
std::vector<PciDevice> read_pci_devices(const std::string& root);

// The file in /dev/dri through which programs compute on the device; "" if it has none.
std::string render_node_of(const std::string& address);

}  // namespace strain::spank
