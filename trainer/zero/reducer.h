#pragma once

#include <optional>

#include "trainer/kernels/reduction.h"
#include "trainer/zero/reduction_plan.h"
#include "trainer/zero/reduction_schedule.h"
#include "trainer/zero/slot.h"

namespace strain {

// Combines the ranks' gradients as a ReductionPlan says, and leaves each rank its shard of the result.
class Reducer {
 public:
  // Involves no other rank.
  Reducer(const ReductionPlan& plan, Device& device, Communicator& communicator);

  // `whole` holds a shard for each rank, and is overwritten. The result goes to the start of `shard`, or to
  // this rank's part of `whole` if `shard` is null. Every rank must call it. It only issues work to the
  // communicator's stream.
  void reduce(Slot& whole, int64_t shard_numel, Slot* shard);

 private:
  void reduce_through_staging(void* whole, void* shard, int64_t shard_numel);
  void reduce_on_wire(void* whole, void* shard, int64_t shard_numel);
  void convert(const RowConversion& conversion);

  ReductionPlan plan_;
  bool on_gpu_;
  Communicator& communicator_;
  std::optional<ReductionSchedule> schedule_;
  std::optional<Slot> staging_, scratch_;
};

}  // namespace strain
