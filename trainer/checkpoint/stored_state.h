#pragma once

#include "trainer/checkpoint/catalog.h"
#include "trainer/models/spec.h"

namespace strain {

// Returns a reader for one state's tensors in a checkpoint, which it finds by name. Throws unless the
// checkpoint has exactly the tensors of `units` that are not frozen, with their shapes.
WeightSource stored_state(const Checkpoint& checkpoint, State state, std::span<const UnitSpec> units);

}  // namespace strain
