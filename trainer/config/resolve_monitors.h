#pragma once

#include "trainer/config/config_file.h"
#include "trainer/config/settings.h"

namespace strain::config {

// The blocks tensorboard, csv_monitor and wandb. One that strain lacks gets a note.
MonitorSettings resolve_monitors(ConfigFile& file, std::vector<std::string>& notes);

}  // namespace strain::config
