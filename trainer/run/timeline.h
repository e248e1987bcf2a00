#pragma once

#include "trainer/config/flags.h"
#include "trainer/report/records.h"

namespace strain {

// Says how long a run is, and what is due after which step. A run that resumes with another batch size goes
// on from the same example, and its epochs keep their meaning.
class Timeline {
 public:
  // `done` is what earlier jobs have trained.
  Timeline(const TrainFlags& flags, int64_t example_count, int64_t batch_size, const RunTotals& done);

  // It is never less than the steps that are already done.
  int64_t total_steps() const { return total_steps_; }

  double epoch_after(int64_t step) const;

  bool logs_after(int64_t step) const;
  bool saves_after(int64_t step) const;      // false for the last step, which the end of the run saves
  bool evaluates_after(int64_t step) const;  // step 0 is before the first step

  // Returns for how many of the steps to come saves_after() is true. If each best evaluation is saved, it
  // assumes that they will all be.
  int64_t saves_ahead() const;

 private:
  // Something that happens every `period` steps, or never if that is 0.
  struct Interval {
    int64_t period = 0;
    int64_t offset = 0;

    bool ends_at(int64_t step) const { return period > 0 && (step + offset) % period == 0; }
  };

  Interval every(double steps_or_share) const;
  int64_t count_ahead(const Interval& interval) const;

  int64_t done_steps_;
  int64_t total_steps_;
  // Its offset is how many more steps the examples so far would have taken at this batch size.
  Interval epochs_;
  Interval logs_, saves_, evaluations_;
  bool logs_first_step_, evaluates_on_start_, saves_each_best_;
};

}  // namespace strain
