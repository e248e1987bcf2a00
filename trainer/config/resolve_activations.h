#pragma once

#include "trainer/config/config_file.h"
#include "trainer/config/flags.h"

namespace strain::config {

// Reads what is recomputed and offloaded, and how many of the `ranks` share a sequence.
ActivationSettings resolve_activations(const EngineFlags& flags, ConfigFile& file, int ranks);

}  // namespace strain::config
