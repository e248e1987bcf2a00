#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace strain {

// The named results of an evaluation. "loss" comes first, followed by others such as "perplexity", "accuracy"
// and "rouge1".
using Scores = std::vector<std::pair<std::string, double>>;

// The figures of one optimizer step.
struct StepRecord {
  int64_t step;
  double epoch;
  double loss;
  double learning_rate;
  double grad_norm;
  int64_t tokens;   // tokens in the global batch, including targets but not padding
  int64_t records;  // examples in the global batch
  double seconds;
  bool skipped;
  std::optional<double> loss_scale;  // only with fp16
  double flops = 0;                  // the model's floating-point operations for the global batch
  Scores metrics;                    // the task's own, such as "rewards/accuracies"
};

// Sums over all steps so far, including those before a resume.
struct RunTotals {
  int64_t steps = 0;
  int64_t tokens = 0;
  int64_t records = 0;
  double epochs = 0;
  double seconds = 0;  // the time spent in steps, without evaluation
  double loss_sum = 0;
  int64_t finite_losses = 0;
  double flops = 0;
  int64_t skipped_steps = 0;

  void add(const StepRecord& step);
  double mean_loss() const { return loss_sum / static_cast<double>(finite_losses); }
};

inline double loss_of(const Scores& scores) { return scores.front().second; }

}  // namespace strain
