#include "trainer/zero/warm_up.h"

#include <c10/core/CachingDeviceAllocator.h>

#include <algorithm>
#include <set>

#include "trainer/zero/rank_groups.h"
#include "trainer/zero/reducer.h"

namespace strain {
namespace {

bool uses_nccl_buffers(const Device& device, const Communicator& communicator) {
  return device.is_gpu() && communicator.size() > 1;
}

// A step sums one number for each unit of the model and a few more, and an evaluation only a few.
void issue_sums(Device& device, Communicator& communicator) {
  constexpr int64_t kMostNumel = 4096;
  Slot sums(device, Memory::kDevice, kMostNumel, DType::kFp64);
  lease(communicator.stream(), {&sums}, [&] {
    for (int64_t numel = 1; numel <= kMostNumel; numel *= 8)
      communicator.all_reduce(sums.address(), numel, DType::kFp64);
  });
}

// The memory check has not yet run, and it is what refuses a model that is too large. So the warm-up must not
// run out of memory on such a model. It needs up to 10 bytes for each element of a unit. A unit that is cut
// to fit is still large enough that NCCL picks the same algorithm.
Plan cut_to_fit(Job& job, const Device& device, Plan plan) {
  constexpr int64_t kBytesPerElement = 16, kAlignment = kReductionAlignmentNumel;
  const int64_t free_bytes = std::ranges::min(job.gather<int64_t>(device.free_bytes().value()));
  const int64_t most = std::max<int64_t>(free_bytes / kBytesPerElement / plan.ranks / kAlignment, 1) *
                       kAlignment * plan.replicas;
  for (UnitPlan& unit : plan.units) {
    unit.shard_numel = std::min(unit.shard_numel, most);
    unit.numel = unit.shard_numel * plan.shards();
    unit.frozen.shard_bytes = std::min(unit.frozen.shard_bytes, most * element_bytes(plan.precision));
  }
  return plan;
}

// Weights are gathered in the precision of compute, and in fp32 to be saved. No value is ever read.
void issue_units(Device& device, const RankGroups& groups, const Plan& plan, const Settings& settings) {
  Communicator& communicator = groups.shards;
  std::set<int64_t> shard_sizes;
  for (const UnitPlan& unit : plan.units) shard_sizes.insert(unit.shard_numel);
  shard_sizes.erase(0);
  const int64_t bytes = *shard_sizes.rbegin() * plan.shards() * element_bytes(DType::kFp32);
  Slot whole(device, Memory::kDevice, bytes / element_bytes(plan.precision), plan.precision);
  Reducer reducer(plan_reduction(plan, settings, /*on_gpu=*/true), device, communicator);
  for (const int64_t shard_numel : shard_sizes) {
    lease(communicator.stream(), {&whole}, [&] {
      for (const DType dtype : std::set{plan.precision, DType::kFp32})
        communicator.all_gather(whole.address(), shard_numel, dtype);
    });
    reducer.reduce(whole, shard_numel, nullptr);
  }
  if (groups.replicas == nullptr) return;
  Reducer among_replicas(plan_replica_reduction(plan, settings, /*on_gpu=*/true), device, *groups.replicas);
  for (const int64_t shard_numel : shard_sizes) among_replicas.all_reduce(whole, 0, shard_numel);
}

void issue_frozen_units(Device& device, Communicator& communicator, const Plan& plan) {
  std::set<int64_t> shard_sizes;
  for (const UnitPlan& unit : plan.units)
    shard_sizes.insert(unit.frozen.shard_bytes / element_bytes(plan.precision));
  shard_sizes.erase(0);
  if (shard_sizes.empty()) return;
  Slot whole(device, Memory::kDevice, *shard_sizes.rbegin() * plan.shards(), plan.precision);
  lease(communicator.stream(), {&whole}, [&] {
    for (const int64_t numel : shard_sizes) communicator.all_gather(whole.address(), numel, plan.precision);
  });
}

// The ranks of a sequence group each exchange with all the others. NCCL connects more channels for a larger
// message.
void issue_sequence_exchanges(Device& device, Communicator& members) {
  constexpr int64_t kMessageNumel = 4 << 20;
  issue_sums(device, members);
  Slot buffer(device, Memory::kDevice, (1 + members.size()) * kMessageNumel, DType::kBf16);
  std::vector<Communicator::Message> sends, receives;
  for (int peer = 0; peer < members.size(); ++peer) {
    if (peer == members.rank()) continue;
    const int64_t bytes = kMessageNumel * element_bytes(DType::kBf16);
    sends.push_back({peer, buffer.address(), bytes});
    receives.push_back({peer, buffer.address((1 + peer) * kMessageNumel), bytes});
  }
  lease(members.stream(), {&buffer}, [&] { members.exchange(sends, receives); });
}

// A rank's connections can take memory on its neighbours' GPUs too, so all ranks must have finished.
void finish_warm_up(Job& job) {
  c10::getDeviceAllocator(c10::kCUDA)->emptyCache();
  job.exchange({});
}

}  // namespace

void warm_up_sums(Job& job, Device& device, Communicator& communicator) {
  if (!uses_nccl_buffers(device, communicator)) return;
  issue_sums(device, communicator);
  finish_warm_up(job);
}

void warm_up_collectives(Job& job, Device& device, Communicator& communicator, const Plan& plan,
                         const Settings& settings) {
  if (!uses_nccl_buffers(device, communicator)) return;
  issue_sums(device, communicator);
  const Plan cut = cut_to_fit(job, device, plan);
  const RankGroups groups = rank_groups(communicator, plan);
  issue_units(device, groups, cut, settings);
  issue_frozen_units(device, groups.shards, cut);
  if (Communicator* members = data_group(communicator, plan).members)
    issue_sequence_exchanges(device, *members);
  finish_warm_up(job);
}

}  // namespace strain
