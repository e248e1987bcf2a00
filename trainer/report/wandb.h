#pragma once

#include <filesystem>
#include <memory>

#include "trainer/report/monitor.h"

namespace strain {

// Starts the script strain-wandb, which follows the run's event file and passes it to wandb's own client. The
// script is looked for beside this program and then on the PATH. It never blocks training, and it ends when
// this process does.
std::unique_ptr<MetricsMonitor> start_wandb(const std::filesystem::path& output_dir);

}  // namespace strain
