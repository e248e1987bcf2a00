#pragma once

#include <optional>
#include <string>

#include "trainer/memory/needs.h"

namespace strain {

// The quickest way to train `wanted` that fits. It gives up, in this order: whole copies of the gradients and
// weights, kept activations, the device and then the host as the state's place, and last the size of the
// micro-batch, unless steps are split anyway. The global batch and the precision stay.
std::optional<Scenario> cheapest_fit(const Model& model, const Scenario& wanted, const Room& room);

// What the user must give to get `to` in place of `from`.
std::string changes_between(const Settings& from, const Settings& to);

}  // namespace strain
