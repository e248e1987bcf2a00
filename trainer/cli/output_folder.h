#pragma once

#include <filesystem>

#include "trainer/cli/pretrained.h"

namespace strain {

struct StepRecord {
  int64_t step;
  double epoch;
  double loss;
  double learning_rate;
  double grad_norm;
  int64_t tokens;   // of the global batch, both sides, without padding
  int64_t records;  // of the global batch
  double seconds;
  bool skipped;
  std::optional<double> loss_scale;  // with fp16
};

struct RunTotals {
  int64_t steps = 0;
  int64_t tokens = 0;
  int64_t records = 0;
  double epochs = 0;
  double seconds = 0;  // in steps, without evaluation
  double loss_sum = 0;
  int64_t finite_losses = 0;

  void add(const StepRecord& step);
  double mean_loss() const { return loss_sum / static_cast<double>(finite_losses); }
};

// The files of --output_dir, which one rank writes.
class OutputFolder {
 public:
  // Makes the folder and proves that it can be written. Refuses one that holds a run, unless `overwrite`.
  static void check(const std::filesystem::path& folder, bool overwrite);

  // Starts the logs afresh.
  explicit OutputFolder(std::filesystem::path folder);

  void log_start(const std::string& record) const;  // earlier runs' records stay
  void log_step(const StepRecord& record);
  void log_evaluation(int64_t step, double epoch, double loss);

  std::filesystem::path weights_file() const;

  // What makes the weights a Hugging Face folder, and the closing figures.
  void finish(const Pretrained& pretrained, const RunTotals& totals, int64_t dataset_size) const;

 private:
  void append(const char* name, const std::string& line) const;

  std::filesystem::path folder_;
};

}  // namespace strain
