#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace strain {

enum class SaveStrategy { kNo, kSteps, kEpoch, kBest };

// Once all flags are parsed, `metric` is empty only if no metric is followed, and `greater_is_better` is set.
struct BestModelFlags {
  bool load_at_end = false;
  std::string metric;  // without the "eval_" that transformers puts before it
  std::optional<bool> greater_is_better;
  std::optional<int64_t> patience;  // in evaluations
  double threshold = 0;             // the gain that an evaluation must exceed to renew the patience
};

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
  BestModelFlags best;

  // Whether an evaluation that is the best so far gets a checkpoint, even if none is due.
  bool saves_each_best() const { return best.load_at_end || save_strategy == SaveStrategy::kBest; }
};

}  // namespace strain
