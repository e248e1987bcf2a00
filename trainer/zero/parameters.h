#pragma once

#include "runtime/communicator.h"
#include "trainer/ops/weight.h"
#include "trainer/zero/plan.h"
#include "trainer/zero/slot.h"

namespace strain {

// The weights that compute uses: a slot for each unit.
class Parameters {
 public:
  // Loads shard number `shard` of each unit. The others are undefined until all_gather.
  Parameters(std::span<const UnitSpec> specs, const Plan& plan, Device& device, int shard,
             const WeightSource& source);

  Slot& slot(size_t unit) { return slots_[unit]; }

  // Views of the slots, by unit and parameter.
  std::span<const std::vector<Weight>> weights() const { return weights_; }

  // Gives the unit's weights their gradients, as views of `flat`.
  void attach_gradients(size_t unit, const at::Tensor& flat);

  // Every rank must call it.
  void all_gather(size_t unit, Communicator& communicator);

 private:
  const Plan& plan_;
  std::vector<Slot> slots_;
  std::vector<std::vector<Weight>> weights_;
};

}  // namespace strain
