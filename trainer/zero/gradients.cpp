#include "trainer/zero/gradients.h"

#include <algorithm>

namespace strain {

Gradients::Gradients(const Plan& plan, Device& device)
    : plan_(plan), compute_(device.compute()), store_(plan.gradients, device) {}

at::Tensor Gradients::flat(size_t unit) {
  const UnitPlan& placed = plan_.units[unit];
  if (placed.sum_offset == 0) return slot(unit).tensor().narrow(0, 0, placed.numel);
  return slot(unit).tensor().narrow(0, placed.sum_offset, 2 * placed.numel).view(at::kFloat);
}

void Gradients::clear(size_t unit) {
  lease(compute_, {&slot(unit)}, [&] { flat(unit).zero_(); });
}

// Each copy fills the bytes that come before its own source, so the next one can be twice as long.
Slot& Gradients::for_reduction(size_t unit) {
  const UnitPlan& placed = plan_.units[unit];
  if (placed.sum_offset == 0) return slot(unit);
  lease(compute_, {&slot(unit)}, [&] {
    for (int64_t first = 0, end = 0; first < placed.numel; first = end) {
      end = std::min(placed.sum_offset + 2 * first, placed.numel);
      slot(unit).tensor().slice(0, first, end).copy_(flat(unit).slice(0, first, end));
    }
  });
  return slot(unit);
}

}  // namespace strain
