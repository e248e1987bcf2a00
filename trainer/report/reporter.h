#pragma once

#include <filesystem>

#include "runtime/device.h"
#include "trainer/config/settings.h"
#include "trainer/report/monitors.h"
#include "trainer/report/progress.h"
#include "trainer/report/results.h"

namespace strain {

// What the reporter needs to know about a run before its first step.
struct RunOutline {
  std::filesystem::path output_dir;
  int64_t total_steps = 0;
  int64_t records = 0;  // examples in the training set
  int ranks = 1;
  RunTotals done;  // the totals at the checkpoint, if the run resumes
  int64_t held_out_records = 0;
};

// The held-out loss when it was first measured, and at the end of the run.
struct LossChange {
  int64_t first_step = 0;
  double first = 0;
  double last = 0;
  int64_t records = 0;  // the number of examples that both were measured on
};

// Reports a run's progress to the user and to the monitors. Only the first rank has a reporter.
class Reporter {
 public:
  // The monitors drop what they recorded after the step `run.done.steps`. The console and the device must
  // outlive the reporter.
  Reporter(const Console& console, const ReportFlags& flags, const Settings& settings, const Device& device,
           RunOutline run);
  ~Reporter();
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  // Prints a line if the step is `logged`. Without a progress bar, it also prints one for the first step, for
  // the last, and every 30 seconds. `totals` includes this step. Returns true if it printed a line, and
  // always for the first and the last step.
  bool step(const StepRecord& record, const RunTotals& totals, bool logged);

  void evaluation(const RunTotals& totals, const Scores& scores, double seconds);

  // Writes the results files and prints the summary. Call it after the model is saved and evaluated, and not
  // at all if the run stops to be resumed. `best` is set if the model is that of an earlier step.
  void finish(const RunTotals& totals, const std::optional<LossChange>& held_out = {},
              const std::optional<Evaluation>& best = {});

 private:
  Speed speed_between(const RunTotals& earlier, const RunTotals& later) const;
  Progress measure(const StepRecord& record, const RunTotals& totals, const RunTotals& since);

  const Console& console_;
  const Device& device_;
  RunOutline run_;
  std::optional<double> peak_flops_;  // per rank
  bool has_bar_;
  Monitors monitors_;
  RunTotals at_first_step_;  // the time estimate starts here, because the first step is slow
  RunTotals at_last_logged_;
  RunTotals at_last_shown_;
  int64_t peak_memory_bytes_ = 0;
  std::optional<Evaluation> evaluation_;  // the latest
};

}  // namespace strain
