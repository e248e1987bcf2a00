#pragma once

#include "trainer/config/flags.h"
#include "trainer/config/plan_choice.h"

namespace strain {

struct AskedSettings {
  Settings settings;
  OpenChoices open;
};

// Reads the DeepSpeed configuration, if there is one, and reconciles it with the flags. Throws one Error that
// lists every bad key. With `batch_groups`, the batch is the one that the flags give to that many ranks, or
// groups of ranks that share their sequences.
AskedSettings resolve_asked(const EngineFlags& flags, int ranks, std::optional<int> batch_groups = {});

// Returns only the settings, in which the open choices have their defaults.
Settings resolve_settings(const EngineFlags& flags, int ranks);

}  // namespace strain
