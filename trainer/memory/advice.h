// Suggests changes to the settings that the user has fixed.
#pragma once

#include <optional>
#include <string>

#include "trainer/memory/chooser.h"

namespace strain {

// Returns what the chooser would pick if the user had left everything open. If nothing fits then, it tries
// again with the optimizer on NVMe. The batch sizes and the precision never change.
std::optional<Settings> cheapest_fit(const Model& model, PlanRequest request, const PlanFits& fits);

// Returns the flags and configuration keys that let the run reach the settings `to`, as text for
// the user. It leaves out what strain would choose by itself, so the text may be empty.
std::string changes_between(const Model& model, const PlanRequest& run, const Settings& to);

}  // namespace strain
