#pragma once

#include <filesystem>
#include <memory>

#include "trainer/report/monitor.h"

namespace strain {

// Starts strain-wandb, from beside this program or else from PATH, which follows the run's event file and
// hands it to wandb's own client. It never holds training up, and ends when this process does.
std::unique_ptr<Monitor> start_wandb(const std::filesystem::path& output_dir);

}  // namespace strain
