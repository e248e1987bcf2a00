#include "trainer/cli/timeline.h"

#include <algorithm>
#include <cmath>

namespace strain {
namespace {

int64_t batches_in(int64_t records, int64_t batch_size) { return (records + batch_size - 1) / batch_size; }

int64_t whole(double steps) { return std::llround(std::ceil(steps)); }

}  // namespace

Timeline::Timeline(const TrainFlags& flags, int64_t record_count, int64_t batch_size, const RunTotals& done)
    : flags_(flags), steps_per_epoch_(batches_in(record_count, batch_size)), done_(done.steps) {
  const int64_t left_in_epoch = batches_in(record_count - done.records % record_count, batch_size);
  shift_ = (done.records / record_count + 1) * steps_per_epoch_ - left_in_epoch - done_;
  const int64_t by_epochs = whole(flags.num_train_epochs * static_cast<double>(steps_per_epoch_)) - shift_;
  total_steps_ = std::max(done_, flags.max_steps.value_or(by_epochs));
}

double Timeline::epoch_after(int64_t step) const {
  return static_cast<double>(step + shift_) / static_cast<double>(steps_per_epoch_);
}

bool Timeline::logs_after(int64_t step) const {
  return step % interval(flags_.report.logging_steps) == 0 || (step == 1 && flags_.report.logging_first_step);
}

bool Timeline::saves_after(int64_t step) const {
  const CheckpointFlags& saving = flags_.checkpoints;
  if (step == total_steps_ || saving.save_strategy == SaveStrategy::kNo) return false;
  return saving.save_strategy == SaveStrategy::kEpoch ? ends_epoch(step)
                                                      : step % interval(saving.save_steps) == 0;
}

bool Timeline::evaluates_after(int64_t step) const {
  if (step == 0) return flags_.eval_on_start;
  if (step == total_steps_) return true;
  if (flags_.eval_strategy == EvalStrategy::kEpoch) return ends_epoch(step);
  return flags_.eval_strategy == EvalStrategy::kSteps &&
         step % interval(flags_.eval_steps.value_or(flags_.report.logging_steps)) == 0;
}

int64_t Timeline::saves_ahead() const {
  const CheckpointFlags& saving = flags_.checkpoints;
  if (done_ == total_steps_ || saving.save_strategy == SaveStrategy::kNo) return 0;
  const bool by_epoch = saving.save_strategy == SaveStrategy::kEpoch;
  const int64_t period = by_epoch ? steps_per_epoch_ : interval(saving.save_steps),
                shift = by_epoch ? shift_ : 0;
  return (total_steps_ - 1 + shift) / period - (done_ + shift) / period;
}

// As transformers reads --logging_steps and its like.
int64_t Timeline::interval(double steps_or_share) const {
  return std::max<int64_t>(
      1, whole(steps_or_share < 1 ? steps_or_share * static_cast<double>(total_steps_) : steps_or_share));
}

}  // namespace strain
