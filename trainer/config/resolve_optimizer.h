#pragma once

#include "trainer/config/config_file.h"
#include "trainer/config/flags.h"
#include "trainer/config/settings.h"

namespace strain::config {

// Fills in Adam's settings, the clipping and the schedule.
void resolve_optimizer(const EngineFlags& flags, ConfigFile& file, Settings& settings);

}  // namespace strain::config
