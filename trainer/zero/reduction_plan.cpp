#include "trainer/zero/reduction_plan.h"

#include <algorithm>

namespace strain {
namespace {

// Each round costs two launches, which may wait for the backward pass to free some of the GPU. A layer of an
// 8B model passes through a buffer of this size in three rounds.
constexpr int64_t kLargestReductionBufferBytes = 128 << 20;

// A ring of two ranks rounds only once.
constexpr int kMostRanksOnRing = 2;

ReductionPlan plan_among(int ranks, int64_t largest, const Plan& plan, const Settings& settings,
                         bool on_gpu) {
  if (ranks == 1) return {plan.precision, plan.precision, Reduction::kSum};
  // In fp16 each rank has multiplied its loss by the number of ranks; see LossScaler.
  ReductionPlan reduction{.dtype = plan.precision,
                          .wire = settings.communication_dtype.value_or(plan.precision),
                          .reduction = plan.precision == DType::kFp16 ? Reduction::kMean : Reduction::kSum};
  const int64_t numel = std::min(largest, kLargestReductionBufferBytes / element_bytes(reduction.wire));
  if (reduction.wire != reduction.dtype) reduction.staging_numel = numel;
  if (on_gpu && element_bytes(reduction.wire) == 2 && ranks > kMostRanksOnRing)
    reduction.scratch_numel = numel;
  return reduction;
}

int64_t largest_unit(const Plan& plan) {
  return std::ranges::max_element(plan.units, {}, &UnitPlan::numel)->numel;
}

}  // namespace

ReductionPlan plan_reduction(const Plan& plan, const Settings& settings, bool on_gpu) {
  return plan_among(plan.shards(), largest_unit(plan), plan, settings, on_gpu);
}

ReductionPlan plan_replica_reduction(const Plan& plan, const Settings& settings, bool on_gpu) {
  return plan_among(plan.replicas, largest_unit(plan) / plan.shards(), plan, settings, on_gpu);
}

int64_t reduction_scratch_bytes(const Plan& plan, const Settings& settings, bool on_gpu) {
  int64_t bytes = 0;
  for (const ReductionPlan& each :
       {plan_reduction(plan, settings, on_gpu), plan_replica_reduction(plan, settings, on_gpu)})
    bytes += (each.staging_numel + each.scratch_numel) * element_bytes(each.wire);
  return bytes;
}

}  // namespace strain
