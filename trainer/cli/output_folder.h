#pragma once

#include <filesystem>

#include "trainer/cli/pretrained.h"
#include "trainer/report/records.h"

namespace strain {

// The files of --output_dir, which one rank writes.
class OutputFolder {
 public:
  // Makes the folder and proves that it can be written. Refuses one that holds a run, unless `overwrite`.
  static void check(const std::filesystem::path& folder, bool overwrite);

  // Starts the logs afresh.
  explicit OutputFolder(std::filesystem::path folder);

  void log_start(const std::string& record) const;  // earlier runs' records stay
  void log_step(const StepRecord& record);
  void log_evaluation(int64_t step, double epoch, const Scores& scores);

  std::filesystem::path weights_file() const;

  // What makes the weights a Hugging Face folder.
  void finish(const Pretrained& pretrained) const;

 private:
  void append(const char* name, const std::string& line) const;

  std::filesystem::path folder_;
};

}  // namespace strain
