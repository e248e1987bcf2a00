#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace strain {

enum class SaveStrategy { kNo, kSteps, kEpoch };

struct CheckpointFlags {
  SaveStrategy save_strategy = SaveStrategy::kSteps;
  double save_steps = 500;  // a fraction of all steps if below 1
  std::optional<double> save_minutes;
  std::optional<int64_t> save_total_limit;
  bool save_in_background = true;  // only if host memory allows
  bool save_only_model = false;
  // This is a checkpoint or a folder of checkpoints. If it is empty, the output folder is searched.
  std::string resume_from_checkpoint;
  bool may_resume = true;  // false after --resume_from_checkpoint false
  bool accept_changes = false;
  bool overwrite_output_dir = false;
  std::string export_to;  // an s3:// prefix
};

}  // namespace strain
