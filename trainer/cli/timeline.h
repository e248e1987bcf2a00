#pragma once

#include "trainer/config/flags.h"
#include "trainer/report/records.h"

namespace strain {

// How long a run is, and what is due after which step. A run that resumes with another batch size goes on
// from the same record, and its epochs keep their meaning.
class Timeline {
 public:
  // `flags` must outlive it. `done` is what earlier starts did.
  Timeline(const TrainFlags& flags, int64_t record_count, int64_t batch_size, const RunTotals& done);

  // Never fewer than are done.
  int64_t total_steps() const { return total_steps_; }

  double epoch_after(int64_t step) const;

  bool logs_after(int64_t step) const;
  bool saves_after(int64_t step) const;      // the last step aside
  bool evaluates_after(int64_t step) const;  // 0 is before the first

  // How many of the steps to come saves_after() holds for.
  int64_t saves_ahead() const;

 private:
  int64_t interval(double steps_or_share) const;
  bool ends_epoch(int64_t step) const { return (step + shift_) % steps_per_epoch_ == 0; }

  const TrainFlags& flags_;
  int64_t steps_per_epoch_;
  int64_t done_;
  int64_t shift_;  // how many more steps the records so far would have taken at this batch size
  int64_t total_steps_;
};

}  // namespace strain
