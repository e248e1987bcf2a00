#pragma once

#include "trainer/kernels/delta_net.h"
#include "trainer/models/costs/part_cost.h"

namespace strain {

// The cost of a gated delta net with its projections. `width` is the hidden size.
PartCost delta_net_cost(int64_t width, const DeltaHeads& heads, int64_t taps);

}  // namespace strain
