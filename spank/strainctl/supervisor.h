// Ends a step when one of its tasks fails, as the plugin does, from inside the tasks.
//
// Each task's supervisor runs a NodeMonitor, and rank 0's also runs the StepMonitor. Where they cannot all
// reach that, the failed task has the controller send SIGURG to the whole step. Programs ignore that signal
// by default.
#pragma once

#include <string>

#include "spank/base/environment.h"
#include "spank/ending/reports.h"
#include "spank/strainctl/query_cache.h"

namespace strain::spank {

// From the first to the second, that signal waits for a supervisor rather than get lost.
void hold_failure_signal();
void release_failure_signal();

// Has the controller send it. `step` is "JOB.STEP".
void announce_failure(const std::string& step);

// Returns in a child. The parent serves `answers` until the child ends, and then ends in the same way.
void fork_supervised(const Environment& slurm, const report::Address& reports, bool ends_on_failure,
                     const QueryCache& queries);

}  // namespace strain::spank
