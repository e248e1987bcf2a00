#pragma once

#include <filesystem>
#include <optional>

#include "trainer/checkpoint/guard.h"
#include "trainer/checkpoint/pruner.h"
#include "trainer/report/console.h"
#include "trainer/run/folder/clashes.h"

namespace strain {

// The files of --output_dir, which one rank writes, and only while it holds the folder's guard. It replaces
// and removes only files that its ledger shows to be strain's.
class OutputFolder {
 public:
  // Makes the folder and takes its guard. What the folder's files read as does not change.
  OutputFolder(std::filesystem::path folder, const Console& console);

  const FolderGuard& guard() const { return guard_; }

  // The same in every start that uses this folder, from the first that has got to begin().
  const std::string& run_id() const { return ledger_.run_id(); }

  // Throws if starting there would harm a file that is not strain's, or replace a model or a run that the
  // user has not given up.
  void check(const Origin& origin, const Footprint& footprint) const;

  // Whether the folder's model is that of the origin, and all was done that comes after the last step.
  bool has_finished(const Origin& origin) const;

  // Makes the folder what it was at the origin, whose evaluation is to be `repeated` or else kept. An earlier
  // model stays until publish_model(). `checkpoint_limit` is for prune().
  void begin(const Origin& origin, Footprint footprint, bool repeated,
             std::optional<int64_t> checkpoint_limit);

  void log_start(const std::string& record) const;  // earlier starts' records stay
  void log_step(const StepRecord& record) const;
  void log_evaluation(int64_t step, double epoch, const Scores& scores) const;

  // Before a checkpoint appears, so that no crash can leave a gap in the logs. Thread-safe.
  void flush_logs() const;

  // Removes the checkpoints that are no longer needed, now that the state after `step` is known to be sound.
  // Any one thread at a time may call it.
  void prune(int64_t step);

  // Writes the new model's other files to a folder of their own, and returns where its weights go.
  std::filesystem::path stage_model() const;

  // Puts the staged model in the place of any earlier one.
  void publish_model(const std::string& weights_digest);

  // Keeps the staged model under a name that does not present it as finished, and returns its folder.
  std::filesystem::path keep_unfinished_model() const;

  // Once the results are written.
  void mark_finished();

 private:
  bool owns(const std::string& name) const { return ledger_.author_of(name) == Ledger::Author::kStrain; }
  void clear_leftovers() const;
  void rewind_logs(const Origin& origin, bool repeated);
  void put_away_checkpoints(const Origin& origin) const;
  void append(const char* name, const std::string& line) const;

  std::filesystem::path folder_;
  Console console_;
  FolderGuard guard_;
  Ledger ledger_;
  std::filesystem::path staged_;
  Footprint footprint_;
  std::optional<Pruner> pruner_;
};

}  // namespace strain
