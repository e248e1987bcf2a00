#pragma once

#include "trainer/zero/store.h"

namespace strain {

// Holds this rank's gradients of whole units, from the backward pass until the ranks reduce them.
class Gradients {
 public:
  Gradients(const Plan& plan, Device& device);

  // Returns the slot into which the backward pass writes the unit's gradient. Other units may share it.
  Slot& slot(size_t unit) { return store_.slot(unit); }

  // Returns the flat gradient within that slot. It is fp32 if the unit's gradient accumulates.
  at::Tensor flat(size_t unit);

  void clear(size_t unit);

  // Converts the unit's gradient to the precision that the ranks exchange, and returns the slot, which then
  // starts with it.
  Slot& for_reduction(size_t unit);

 private:
  const Plan& plan_;
  Stream& compute_;
  Store store_;
};

}  // namespace strain
