#pragma once

#include "trainer/config/flags.h"
#include "trainer/config/settings.h"

namespace strain {

// Reads the DeepSpeed configuration, if there is one, and reconciles it with the flags. Throws one Error that
// lists every bad key.
Settings resolve_settings(const EngineFlags& flags, int ranks);

}  // namespace strain
