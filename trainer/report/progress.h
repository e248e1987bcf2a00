#pragma once

#include "trainer/report/console.h"
#include "trainer/report/records.h"

namespace strain {

// Lines that suit a job's output file.
class Progress {
 public:
  Progress(const Console& console, int64_t total_steps) : console_(console), total_steps_(total_steps) {}

  // Shows logged steps, the first and the last, and one every half minute. `totals` includes this step.
  void show(const StepRecord& record, const RunTotals& totals, bool logged);

 private:
  const Console& console_;
  int64_t total_steps_;
  RunTotals shown_;  // the totals at the last line
};

// 1:05, or 2:01:05.
std::string clock_time(double seconds);

}  // namespace strain
