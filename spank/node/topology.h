// Reads a node's topology through hwloc. No other file calls hwloc.
#pragma once

#include "spank/node/pci.h"
#include "spank/placement/machine.h"

namespace strain::spank {

struct Topology {
  Machine machine;  // without GPUs and NICs
  std::vector<PciDevice> devices;
};

// Reads an XML file that hwloc exported, or this host if `xml_file` is empty. Throws Refusal.
Topology read_topology(const std::string& xml_file);

}  // namespace strain::spank
