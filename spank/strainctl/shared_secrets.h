// How the tasks of `strainctl exec` come by the same secrets, with no plugin to bring them.
//
// All that Slurm tells a task is also known to other users, or easy to guess. So the first node to come
// writes random secrets to a file in the user's home folder that only the user can read, and the others read
// them.
#pragma once

#include "spank/base/environment.h"
#include "spank/ending/reports.h"
#include "spank/strainctl/query_cache.h"

namespace strain::spank {

// Where rank 0's supervisor listens, on `host`. Nodes that do not share the home folder get different
// answers.
report::Address agree_on_report_address(QueryCache& queries, const Environment& slurm,
                                        const std::string& host);

}  // namespace strain::spank
