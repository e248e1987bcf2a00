#pragma once

#include "trainer/config/config_file.h"
#include "trainer/config/flags.h"
#include "trainer/config/settings.h"

namespace strain::config {

// Fills in Adam's settings, gradient clipping and the learning-rate schedule.
void resolve_optimizer(const EngineFlags& flags, ConfigFile& file, Settings& settings);

}  // namespace strain::config
