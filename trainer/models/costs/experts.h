#pragma once

#include "trainer/models/costs/part_cost.h"

namespace strain {

// The cost of a router and of ops::mix_experts. `width` is the hidden size, and `hidden` an expert's
// intermediate size. The memory does not depend on which experts the tokens choose.
PartCost experts_cost(int64_t width, int64_t hidden, int64_t count, int64_t chosen);

}  // namespace strain
