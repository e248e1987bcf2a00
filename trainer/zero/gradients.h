#pragma once

#include "trainer/zero/store.h"

namespace strain {

// This rank's own gradients, each of a whole unit, from the backward pass until the ranks reduce them.
class Gradients {
 public:
  Gradients(const Plan& plan, Device& device);

  // Where the backward pass puts the unit's gradient. Other units may have the same slot.
  Slot& slot(size_t unit) {
    return plan_.gradient_sums.numel[unit] > 0 ? sums_.slot(unit) : wire_.slot(unit);
  }

  void clear(size_t unit);

  // The slot that now holds the unit's gradient in the precision that ranks exchange.
  Slot& seal(size_t unit);

 private:
  const Plan& plan_;
  Stream& compute_;
  Store wire_, sums_;
};

}  // namespace strain
