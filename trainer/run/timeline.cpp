#include "trainer/run/timeline.h"

#include <algorithm>
#include <cmath>

namespace strain {
namespace {

int64_t batches_in(int64_t records, int64_t batch_size) { return (records + batch_size - 1) / batch_size; }

int64_t rounded_up(double steps) { return std::llround(std::ceil(steps)); }

}  // namespace

Timeline::Timeline(const TrainFlags& flags, int64_t example_count, int64_t batch_size, const RunTotals& done)
    : done_steps_(done.steps),
      logs_first_step_(flags.report.logging_first_step),
      evaluates_on_start_(flags.eval_on_start),
      saves_each_best_(flags.checkpoints.saves_each_best()) {
  const int64_t steps_per_epoch = batches_in(example_count, batch_size);
  const int64_t left_in_epoch = batches_in(example_count - done.records % example_count, batch_size);
  epochs_ = {steps_per_epoch,
             (done.records / example_count + 1) * steps_per_epoch - left_in_epoch - done_steps_};
  const int64_t by_epochs =
      rounded_up(flags.num_train_epochs * static_cast<double>(steps_per_epoch)) - epochs_.offset;
  total_steps_ = std::max(done_steps_, flags.max_steps.value_or(by_epochs));

  logs_ = every(flags.report.logging_steps);
  const CheckpointFlags& saving = flags.checkpoints;
  if (saving.save_strategy == SaveStrategy::kEpoch) saves_ = epochs_;
  if (saving.save_strategy == SaveStrategy::kSteps) saves_ = every(saving.save_steps);
  if (flags.eval_strategy == EvalStrategy::kEpoch) evaluations_ = epochs_;
  if (flags.eval_strategy == EvalStrategy::kSteps)
    evaluations_ = every(flags.eval_steps.value_or(flags.report.logging_steps));
}

double Timeline::epoch_after(int64_t step) const {
  return static_cast<double>(step + epochs_.offset) / static_cast<double>(epochs_.period);
}

bool Timeline::logs_after(int64_t step) const {
  return logs_.ends_at(step) || (step == 1 && logs_first_step_);
}

bool Timeline::saves_after(int64_t step) const { return step != total_steps_ && saves_.ends_at(step); }

bool Timeline::evaluates_after(int64_t step) const {
  if (step == 0) return evaluates_on_start_;
  return step == total_steps_ || evaluations_.ends_at(step);
}

int64_t Timeline::saves_ahead() const {
  if (!saves_each_best_ || evaluations_.period == 0) return count_ahead(saves_);
  const bool evaluates_each_save =
      saves_.period % evaluations_.period == 0 && saves_.offset == evaluations_.offset;
  return count_ahead(evaluations_) + (evaluates_each_save ? 0 : count_ahead(saves_));
}

// The last step is not counted.
int64_t Timeline::count_ahead(const Interval& interval) const {
  const auto [period, offset] = interval;
  if (done_steps_ == total_steps_ || period == 0) return 0;
  return (total_steps_ - 1 + offset) / period - (done_steps_ + offset) / period;
}

// As in transformers, a value below 1 for --logging_steps and its like is a share of all steps.
Timeline::Interval Timeline::every(double steps_or_share) const {
  const double steps =
      steps_or_share < 1 ? steps_or_share * static_cast<double>(total_steps_) : steps_or_share;
  return {std::max<int64_t>(1, rounded_up(steps))};
}

}  // namespace strain
