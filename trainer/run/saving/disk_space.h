// Checks before the first step that a run's checkpoints and its final model fit on the disk.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "trainer/run/start_point.h"

namespace strain {

struct DiskNeeds {
  int64_t checkpoint_bytes = 0;
  int64_t model_bytes = 0;
  int64_t saves_ahead = 0;  // the checkpoints that the steps to come will save, not counting --save_minutes
};

struct DiskSpace {
  int64_t free_bytes = 0;        // including what the run frees as it starts
  int64_t kept_checkpoints = 0;  // those of earlier jobs that stay, and count towards --save_total_limit
};

// Returns nothing if the file system does not tell its size.
std::optional<DiskSpace> measure_disk_space(const std::filesystem::path& output,
                                            const StartPoint& start_point);

// Throws if the files will not fit. If they run out of room only far ahead, it returns a warning instead.
std::optional<std::string> check_disk_space(const std::filesystem::path& output, const DiskNeeds& needs,
                                            const DiskSpace& space, const CheckpointFlags& flags);

}  // namespace strain
