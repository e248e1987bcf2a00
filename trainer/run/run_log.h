#pragma once

#include "runtime/communicator.h"
#include "trainer/report/reporter.h"
#include "trainer/report/slow_ranks.h"
#include "trainer/run/prepare.h"

namespace strain {

// Tells the console, the monitors and the output folder's logs how a run goes. Only the first rank writes.
class RunLog {
 public:
  // This is the first change to the output folder: it rewinds the logs to the step that the run starts from.
  // Every rank must call it, and `run` must outlive it.
  RunLog(const PreparedRun& run, const Communicator& communicator);

  // `totals` includes this step.
  void step(const StepRecord& record, const RunTotals& totals);

  // Takes each rank's work in one step, and names any rank that has proved slow.
  void work_of_ranks(std::span<const RankWork> work);

  void evaluation(const RunTotals& totals, const Scores& scores, double seconds);

  // Writes the results, and marks the run as finished. Every rank must call it. `best` is set if the model is
  // that of an earlier step.
  void finish(const RunTotals& totals, const std::optional<LossChange>& held_out,
              const std::optional<Evaluation>& best);

 private:
  const PreparedRun& run_;
  Console console_;
  std::optional<Reporter> reporter_;
  std::vector<std::string> hosts_;  // one for each rank
  SlowRanks slow_ranks_;
};

}  // namespace strain
