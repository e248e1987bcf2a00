#pragma once

#include "trainer/zero/plan.h"
#include "trainer/zero/slot.h"

namespace strain {

// This rank's own gradients, each of a whole unit, from the backward pass until the ranks reduce them.
class Gradients {
 public:
  Gradients(const Plan& plan, Device& device);

  // Other units may have the same one.
  Slot& slot(size_t unit) { return slots_[plan_.units[unit].gradient_slot]; }

  void clear(size_t unit);

  // The slot that now holds the unit's gradient in the precision that ranks exchange.
  Slot& seal(size_t unit);

 private:
  const Plan& plan_;
  Stream& compute_;
  std::vector<Slot> slots_;
};

}  // namespace strain
