#include "trainer/zero/reduction_plan.h"

#include <algorithm>

namespace strain {
namespace {

// Each round costs two launches, which may wait for the backward pass to free some of the GPU. A layer of an
// 8B model passes through a buffer of this size in three rounds.
constexpr int64_t kLargestReductionBufferBytes = 128 << 20;

// A ring of two ranks rounds only once.
constexpr int kMostRanksOnRing = 2;

}  // namespace

ReductionPlan plan_reduction(const Plan& plan, const Settings& settings, bool on_gpu) {
  if (plan.ranks == 1) return {plan.precision, plan.precision, Reduction::kSum};
  // In fp16 each rank has multiplied its loss by the number of ranks; see LossScaler.
  ReductionPlan reduction{.dtype = plan.precision,
                          .wire = settings.communication_dtype.value_or(plan.precision),
                          .reduction = plan.precision == DType::kFp16 ? Reduction::kMean : Reduction::kSum};
  const int64_t largest = std::ranges::max_element(plan.units, {}, &UnitPlan::numel)->numel;
  const int64_t numel = std::min(largest, kLargestReductionBufferBytes / element_bytes(reduction.wire));
  if (reduction.wire != reduction.dtype) reduction.staging_numel = numel;
  if (on_gpu && element_bytes(reduction.wire) == 2 && plan.ranks > kMostRanksOnRing)
    reduction.scratch_numel = numel;
  return reduction;
}

int64_t reduction_scratch_bytes(const Plan& plan, const Settings& settings, bool on_gpu) {
  const ReductionPlan reduction = plan_reduction(plan, settings, on_gpu);
  return (reduction.staging_numel + reduction.scratch_numel) * element_bytes(reduction.wire);
}

}  // namespace strain
