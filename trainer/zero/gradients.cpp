#include "trainer/zero/gradients.h"

namespace strain {

Gradients::Gradients(const Plan& plan, Device& device)
    : plan_(plan),
      compute_(device.compute()),
      wire_(plan.gradients, device),
      sums_(plan.gradient_sums, device) {}

void Gradients::clear(size_t unit) {
  lease(compute_, {&slot(unit)}, [&] { slot(unit).tensor().narrow(0, 0, plan_.units[unit].numel).zero_(); });
}

Slot& Gradients::for_reduction(size_t unit) {
  Slot& sum = slot(unit);
  Slot& wire = wire_.slot(unit);
  if (&wire != &sum) {
    lease(compute_, {&sum, &wire},
          [&] { wire.tensor().narrow(0, 0, plan_.units[unit].numel).copy_(sum.tensor()); });
  }
  return wire;
}

}  // namespace strain
