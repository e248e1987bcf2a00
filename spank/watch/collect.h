// Finds the ranks among some tasks' processes on this host, and reads their stacks.
#pragma once

#include "spank/watch/progress.h"
#include "spank/watch/stacks.h"

namespace strain::spank::watch {

// `slurm` is the environment of a task on this node. It usually takes a fraction of a second.
NodeStacks collect_stacks(const Tasks& tasks, const Environment& slurm);

}  // namespace strain::spank::watch
