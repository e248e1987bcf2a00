#pragma once

#include <span>
#include <vector>

#include "trainer/data/task_settings.h"
#include "trainer/report/records.h"

namespace strain {

// Compares a classifier's outputs with their targets. It keeps only sums, so the tallies of several ranks can
// be added up. The scores are defined as in scikit-learn.
class ClassTally {
 public:
  explicit ClassTally(const LabelSet& labels);

  // Both have a number for each output. A class's target is 1 if the example has that class, and otherwise 0.
  void add(std::span<const double> logits, std::span<const float> targets);

  // Returns the accuracy and F1, or for regression the errors and Pearson's correlation.
  Scores scores() const;

  std::vector<double> sums;

 private:
  Scores class_scores() const;
  Scores regression_scores() const;

  ProblemType problem_;
  size_t outputs_;
};

}  // namespace strain
