// Finds out which GPUs each task on this node can use.
#pragma once

#include "spank/placement/gpu_view.h"

namespace strain::spank {

// Every task on the node must call this. No variable says how Slurm has bound the other tasks, so tasks that
// have GPUs wait here and exchange their views. `step` is used if the task's own variables list no GPUs.
NodeGpus survey_gpus(const Machine& machine, const Environment& environment, const GpuList& step);

}  // namespace strain::spank
