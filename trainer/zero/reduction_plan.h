#pragma once

#include "runtime/communicator.h"
#include "trainer/zero/plan.h"

namespace strain {

// How the ranks combine their gradients.
struct ReductionPlan {
  DType dtype;  // of each rank's gradients, and of the result
  DType wire;   // of what travels between the ranks
  Reduction reduction;

  // Where the two types differ, the gradients pass through a buffer of the wire's type, a part at a time.
  int64_t staging_numel = 0;

  // For the terms that arrive, where the ranks follow a ReductionSchedule. Elsewhere it is 0, and the
  // communicator's own reduce-scatter is as exact: in fp32, on the host, or between two ranks.
  int64_t scratch_numel = 0;
};

ReductionPlan plan_reduction(const Plan& plan, const Settings& settings, bool on_gpu);

// The device memory that the reduction holds throughout training, beside Plan::device_bytes().
int64_t reduction_scratch_bytes(const Plan& plan, const Settings& settings, bool on_gpu);

}  // namespace strain
