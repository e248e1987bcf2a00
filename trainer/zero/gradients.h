#pragma once

#include "trainer/zero/store.h"

namespace strain {

// Holds this rank's gradients of whole units, from the backward pass until the ranks reduce them.
class Gradients {
 public:
  Gradients(const Plan& plan, Device& device);

  // Returns the slot into which the backward pass writes the unit's gradient. Other units may share it.
  Slot& slot(size_t unit) {
    return plan_.gradient_sums.numel[unit] > 0 ? sums_.slot(unit) : wire_.slot(unit);
  }

  void clear(size_t unit);

  // Converts the unit's gradient to the precision that the ranks exchange, and returns the slot that holds
  // it.
  Slot& for_reduction(size_t unit);

 private:
  const Plan& plan_;
  Stream& compute_;
  Store wire_, sums_;
};

}  // namespace strain
