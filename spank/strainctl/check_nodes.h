// The part of `strainctl check` that looks at the compute nodes.
#pragma once

#include "spank/strainctl/check_report.h"

namespace strain::spank {

// Runs a short job on the idle nodes of each partition, or on those in the node list `only`.
void check_nodes(CheckReport& report, bool expects_pmix, const std::string& only);

// Prints whether NCCL can use this host's fast network. The job of check_nodes() runs this on each node.
void check_own_network();

}  // namespace strain::spank
