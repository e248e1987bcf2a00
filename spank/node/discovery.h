// Discovers the cores, GPUs and NICs of a node.
#pragma once

#include <string>

#include "spank/placement/machine.h"

namespace strain::spank {

// Reads the machine from an XML file that hwloc exported, or from this host if `xml_file` is empty. Throws
// Refusal if it cannot.
Machine read_machine(const std::string& xml_file = "");

}  // namespace strain::spank
