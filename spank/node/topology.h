// All that is asked of hwloc.
#pragma once

#include "spank/node/pci.h"
#include "spank/placement/machine.h"

namespace strain::spank {

struct Topology {
  Machine machine;  // without GPUs and NICs
  std::vector<PciDevice> devices;
};

// From an XML file that hwloc exported, or of this host if there is none. Throws Refusal.
Topology read_topology(const std::string& xml_file);

}  // namespace strain::spank
