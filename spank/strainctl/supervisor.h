// Ends a step when one of its tasks fails, as the plugin does, from inside the tasks.
//
// The failed task has Slurm send SIGURG to the whole step. Programs ignore that by default, and each task's
// supervisor then ends its own program.
#pragma once

#include <string>

#include "spank/strainctl/answers.h"

namespace strain::spank {

// From the first to the second, that signal waits for a supervisor rather than get lost.
void hold_failure_signal();
void release_failure_signal();

// `step` is "JOB.STEP".
void announce_failure(const std::string& step);

// Returns in a child. The parent serves `answers` until the child ends, and then ends in the same way.
void fork_supervised(const std::string& step, bool ends_on_failure, const Answers& answers);

}  // namespace strain::spank
