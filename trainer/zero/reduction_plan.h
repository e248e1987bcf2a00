#pragma once

#include "runtime/communicator.h"
#include "trainer/zero/plan.h"

namespace strain {

// How the ranks combine their gradients.
struct ReductionPlan {
  DType dtype;  // the type of each rank's gradients, and of the result
  DType wire;   // the type in which they travel between the ranks
  Reduction reduction;

  // If the two types differ, the gradients pass in parts through a buffer of this size in the wire's type.
  int64_t staging_numel = 0;

  // The size of the buffer that receives other ranks' terms under a ReductionSchedule. It is 0 where the
  // communicator's own reduce-scatter is just as exact: in fp32, on the host, or between two ranks.
  int64_t scratch_numel = 0;
};

// These plan the reduction of whole units within a group of ranks, and that of a shard among its replicas.
ReductionPlan plan_reduction(const Plan& plan, const Settings& settings, bool on_gpu);
ReductionPlan plan_replica_reduction(const Plan& plan, const Settings& settings, bool on_gpu);

// Returns the device memory that the reduction holds throughout training, in addition to
// Plan::device_bytes().
int64_t reduction_scratch_bytes(const Plan& plan, const Settings& settings, bool on_gpu);

}  // namespace strain
