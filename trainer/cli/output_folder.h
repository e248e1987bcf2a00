#pragma once

#include <filesystem>

#include "trainer/checkpoint/draft.h"
#include "trainer/checkpoint/guard.h"
#include "trainer/cli/origin.h"
#include "trainer/report/console.h"

namespace strain {

// The files of --output_dir, which one rank writes, and only while it holds the folder's guard.
class OutputFolder {
 public:
  // Makes the folder and takes its guard. Changes nothing that is there.
  OutputFolder(std::filesystem::path folder, const Console& console);

  const FolderGuard& guard() const { return guard_; }

  // Throws if starting there would replace a model or a run that the user has not given up.
  void check(const Origin& origin) const;

  // Whether the folder's model is that of the origin, and all was done that comes after the last step.
  bool has_finished(const Origin& origin) const;

  // Makes the folder what it was at the origin, whose evaluation is to be `repeated` or else kept.
  void begin(const Origin& origin, bool repeated) const;

  void log_start(const std::string& record) const;  // earlier starts' records stay
  void log_step(const StepRecord& record) const;
  void log_evaluation(int64_t step, double epoch, const Scores& scores) const;

  // Before a checkpoint appears, so that no crash can leave a gap in the logs. Thread-safe.
  void flush_logs() const;

  std::filesystem::path weights_file() const;

  // What makes the weights a Hugging Face folder.
  void write_companions(const Companions& companions) const;

  void mark_finished() const;

 private:
  void put_away_checkpoints(const Origin& origin) const;
  void append(const char* name, const std::string& line) const;

  std::filesystem::path folder_;
  const Console& console_;
  FolderGuard guard_;
};

}  // namespace strain
