#pragma once

#include <optional>

#include "trainer/kernels/reduction.h"
#include "trainer/zero/reduction_plan.h"
#include "trainer/zero/reduction_schedule.h"
#include "trainer/zero/slot.h"

namespace strain {

// Issues the conversion to a stream of the host or of a GPU, whichever holds its arrays.
void convert_rows(const RowConversion& conversion, Stream& stream);

// Combines the ranks' gradients as a ReductionPlan says, and leaves each rank its shard of the result.
class Reducer {
 public:
  // Involves no other rank.
  Reducer(const ReductionPlan& plan, Device& device, Communicator& communicator);

  // `whole` holds a shard for each rank, and is overwritten. The result goes to the start of `shard`, or to
  // this rank's part of `whole` if `shard` is null. Every rank must call it. It only issues work to the
  // communicator's stream.
  void reduce(Slot& whole, int64_t shard_numel, Slot* shard);

  // Combines `numel` elements of `slot` from `first` on, in place. All ranks get the same bits.
  void all_reduce(Slot& slot, int64_t first, int64_t numel);

 private:
  void issue(Slot& slot, Slot* shard, void* whole, void* result, int64_t shard_numel);
  void reduce_through_staging(void* whole, void* shard, int64_t shard_numel);
  void reduce_on_wire(void* whole, void* shard, int64_t shard_numel);

  ReductionPlan plan_;
  Communicator& communicator_;
  std::optional<ReductionSchedule> schedule_;
  std::optional<Slot> staging_, scratch_;
};

}  // namespace strain
