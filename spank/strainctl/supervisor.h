// Ends a step when one of its tasks fails. It does the same as the plugin, but from inside the tasks.
//
// Each task's supervisor runs a NodeMonitor, and rank 0's also runs the StepMonitor. If some task cannot
// reach the StepMonitor, the failed task asks the controller to send SIGURG to the whole step. Programs
// ignore that signal by default.
#pragma once

#include <string>

#include "spank/base/environment.h"
#include "spank/ending/reports.h"
#include "spank/step/options.h"
#include "spank/strainctl/query_cache.h"
#include "spank/usage/samplers.h"

namespace strain::spank {

// SIGURG is blocked between these two calls, so that it is not lost if it arrives before the supervisor is
// running.
void hold_failure_signal();
void release_failure_signal();

// Asks the controller to send SIGURG to the step. `step` is "JOB.STEP".
void announce_failure(const std::string& step);

// Returns whether the options need a supervisor for as long as any task runs, even if there is only one.
inline bool observes_step(const Options& options) { return options.watch_seconds > 0 || options.report; }

// Forks, and returns only in the child. The parent serves `queries` until the child exits, and then exits
// with the same status or signal.
void fork_supervised(const Environment& slurm, const Options& options, const report::Address& reports,
                     bool ends_on_failure, const QueryCache& queries,
                     std::optional<usage::Samplers>& samplers);

}  // namespace strain::spank
