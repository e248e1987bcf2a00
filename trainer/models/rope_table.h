#pragma once

#include "trainer/models/rope.h"
#include "trainer/models/scope.h"

namespace strain {

// Returns the cosines and sines for the scope's tokens, in the form that ops::rotate takes.
at::Tensor rope_table(const Rope& rope, const Scope& scope);

}  // namespace strain
