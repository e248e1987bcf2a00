// Suggests settings under which a run fits its memory.
#pragma once

#include <optional>
#include <string>

#include "trainer/memory/needs.h"

namespace strain {

// Returns the fastest variant of `wanted` that fits, or nullopt if none does. It tries these remedies in
// order: a higher ZeRO stage, activation checkpointing, offload to the host, offload to NVMe, and a smaller
// micro-batch. The last is not tried if steps are split anyway. The global batch size and the precision never
// change.
std::optional<Scenario> cheapest_fit(const Model& model, const Scenario& wanted,
                                     const AvailableMemory& available);

// Returns the flags and configuration keys that turn the settings `from` into `to`, as text for the user.
std::string changes_between(const Settings& from, const Settings& to);

}  // namespace strain
