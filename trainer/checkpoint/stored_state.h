#pragma once

#include "trainer/checkpoint/catalog.h"
#include "trainer/models/spec.h"

namespace strain {

// One state's tensors in a checkpoint, found by name. Throws unless they are exactly those of `units`.
WeightSource stored_state(const Checkpoint& checkpoint, State state, std::span<const UnitSpec> units);

}  // namespace strain
