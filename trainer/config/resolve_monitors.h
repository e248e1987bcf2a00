#pragma once

#include "trainer/config/config_file.h"
#include "trainer/config/settings.h"

namespace strain::config {

// Reads the sections tensorboard, csv_monitor and wandb. Adds a note if comet, which strain lacks, is
// enabled.
MonitorSettings resolve_monitors(ConfigFile& file, std::vector<std::string>& notes);

}  // namespace strain::config
