#pragma once

#include "trainer/checkpoint/saver.h"
#include "trainer/run/load.h"
#include "trainer/run/stopwatch.h"

namespace strain {

// Writes a run's checkpoints, and removes old ones. Every rank must make the same calls.
//
// A step's loss says nothing about the update that follows it. So a checkpoint counts as unverified until a
// later step has had a finite gradient, and until then no older checkpoint is removed for it.
class Checkpoints {
 public:
  // Fails the job if the checkpoints will not fit on the disk. The arguments must outlive it.
  Checkpoints(const PreparedRun& run, const MemoryPlan& memory, Engine& engine);

  int64_t bytes_each() const { return layout_.bytes(); }

  // These describe this rank's part in the latest save.
  bool is_busy() const { return saver_->busy(); }
  bool has_failed() const { return saver_->failed(); }
  std::optional<double> save_seconds() const { return save_seconds_; }

  // Whether --save_minutes have passed since the latest save. Only the first rank's clock counts.
  bool has_timer_expired() const;

  // Starts a checkpoint, which may go on in the background. No rank may still be busy. `is_to_resume`
  // overrules --save_only_model.
  void save(const RunState& state, bool is_to_resume = false);

  // Whether the output folder has a checkpoint of this step, which is the latest, or is getting one.
  bool has(int64_t step) const { return newest_step_ == step && is_newest_in_output_; }

  // Starts a checkpoint unless this step has one. It first waits for any that is under way.
  void save_if_missing(const RunState& state);

  // Tells the user why the run stops, saves, and waits until the checkpoint is whole.
  void save_and_stop(const RunState& state, std::string_view cause);

  // Saves the last step if the run keeps checkpoints, and waits for it.
  void save_last(const RunState& state);

  // Waits for the saving and removing that are under way. Fails the job if they have failed.
  void wait();

  // Prints a line if a save has ended since the last call.
  void report_progress();

  // Call it after a step that had a finite gradient. It prunes if a checkpoint was waiting for that.
  void mark_verified();

  // Starts to remove the checkpoints that are too many. The newest one's weights must be known to be sound.
  // The checkpoint that it names as the best is spared, so that a resume finds it.
  void prune();

  // Call it when the weights have diverged. It renames the unverified checkpoints, so that a resume goes back
  // further. The first rank gets a sentence that tells the user what is left.
  std::string set_aside_unverified(const RunState& state);

 private:
  const PreparedRun& run_;
  Console console_;
  Layout layout_;
  std::unique_ptr<Saver> saver_;
  int64_t newest_step_;
  bool is_newest_in_output_;
  std::optional<int64_t> best_step_;  // as the newest checkpoint records it
  std::optional<int64_t> unreported_step_;
  std::vector<int64_t> unverified_steps_;
  bool is_pruning_due_;
  Stopwatch since_last_save_;
  std::optional<double> save_seconds_;
};

}  // namespace strain
