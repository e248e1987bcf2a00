#pragma once

#include <filesystem>
#include <optional>

#include "trainer/checkpoint/folder_lock.h"
#include "trainer/checkpoint/pruner.h"
#include "trainer/report/console.h"
#include "trainer/run/folder/clashes.h"

namespace strain {

// The files in --output_dir. Only one rank writes them, and only while it holds the folder's lock. It
// replaces or removes a file only if the ledger shows that strain wrote it.
class OutputFolder {
 public:
  // Creates the folder and takes its lock. The contents of its files do not change.
  OutputFolder(std::filesystem::path folder, const Console& console);

  const FolderLock& folder_lock() const { return lock_; }

  // Returns an id that all jobs in this folder share, from the first one that reaches begin().
  const std::string& run_id() const { return ledger_.run_id(); }

  // Throws if starting from this point would harm a file that strain did not write, or would replace a model
  // or a run without the user's permission.
  void check(const StartPoint& start_point, const RunFiles& run_files) const;

  // Returns whether the run that ended at this point has written its model and its results.
  bool has_finished(const StartPoint& start_point) const;

  // Rewinds the logs and the checkpoints to the step that the run starts from. With `repeats_evaluation`,
  // that step's evaluation is dropped from the log too. An earlier model stays until publish_model().
  // `checkpoint_limit` is the number of checkpoints that prune() keeps.
  void begin(const StartPoint& start_point, RunFiles run_files, bool repeats_evaluation,
             std::optional<int64_t> checkpoint_limit);

  void log_start(const std::string& record) const;  // appends to runs.jsonl, which is never rewound
  void log_step(const StepRecord& record) const;
  void log_evaluation(int64_t step, double epoch, const Scores& scores) const;

  // Call it before a checkpoint is published, so that a crash cannot leave a gap in the logs. It is
  // thread-safe.
  void flush_logs() const;

  // Removes the checkpoints that are no longer needed. Call it once the weights after `step` are known not to
  // have diverged. Any thread may call it, but only one at a time. The checkpoint of `best_step` stays.
  void prune(int64_t step, std::optional<int64_t> best_step = {});

  // Writes the new model's configuration and tokenizer to a staging folder, and returns the path for its
  // weights.
  std::filesystem::path stage_model() const;

  // Replaces any earlier model by the staged one.
  void publish_model(const std::string& weights_digest);

  // Renames the staged model's folder to unfinished-model, and returns the new path.
  std::filesystem::path keep_unfinished_model() const;

  // Call it once the result files are written.
  void mark_finished();

 private:
  bool owns(const std::string& name) const { return ledger_.status_of(name) == Ledger::FileStatus::kOurs; }
  void clear_leftovers() const;
  void rewind_logs(const StartPoint& start_point, bool repeats_evaluation);
  void retire_checkpoints(const StartPoint& start_point) const;
  void append(const char* name, const std::string& line) const;

  std::filesystem::path folder_;
  Console console_;
  FolderLock lock_;
  Ledger ledger_;
  std::filesystem::path staged_;
  RunFiles run_files_;
  std::optional<Pruner> pruner_;
};

}  // namespace strain
