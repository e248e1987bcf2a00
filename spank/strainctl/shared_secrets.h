// Gives all tasks of `strainctl exec` the same secrets, although there is no plugin to distribute them.
//
// Everything that Slurm tells a task is visible to other users or easy to guess. So the first node to start
// writes random secrets to a private file in the user's home folder, and the other nodes read them.
#pragma once

#include "spank/base/environment.h"
#include "spank/ending/reports.h"
#include "spank/strainctl/query_cache.h"

namespace strain::spank {

// Returns the address on `host` at which rank 0's supervisor listens. Nodes that do not share the home folder
// get different results.
report::Address agree_on_report_address(QueryCache& queries, const Environment& slurm,
                                        const std::string& host);

}  // namespace strain::spank
