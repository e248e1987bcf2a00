#pragma once

#include <filesystem>

#include "runtime/device.h"
#include "trainer/config/settings.h"
#include "trainer/report/progress.h"
#include "trainer/report/report_flags.h"

namespace strain {

struct RunOutline {
  std::filesystem::path output_dir;
  int64_t total_steps = 0;
  int64_t records = 0;  // in the training set
  int ranks = 1;
  RunTotals done;  // by earlier starts, where this one resumes
};

// Tells the user and the monitors how a run goes. Only the first rank has one.
class Reporter {
 public:
  Reporter(const Console& console, const ReportFlags& flags, const Settings& settings, const Device& device,
           RunOutline run);

  // `totals` includes this step.
  void step(const StepRecord& record, const RunTotals& totals, bool logged);

  void evaluation(const RunTotals& totals, const Scores& scores);

  // Once the model is written and evaluated. A run that stops early only destroys its reporter.
  void finish(const RunTotals& totals);

 private:
  const Console& console_;
  RunOutline run_;
  Progress progress_;
};

}  // namespace strain
