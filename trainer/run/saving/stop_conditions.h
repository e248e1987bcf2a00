// What makes a run save and stop before its last step: a signal, or the job's time limit.
#pragma once

#include "trainer/run/prepare.h"
#include "trainer/run/saving/time_limit.h"
#include "trainer/run/stopwatch.h"

namespace strain {

// From now on this signal does not end the process, but asks the run to save and stop after a step.
void save_and_stop_on(int signal);
bool has_stop_signal();

// Watches the time that the job has left. Only the first rank asks Slurm, and the others never run out.
class TimeBudget {
 public:
  // Every rank must call it.
  TimeBudget(const PreparedRun& run, int64_t checkpoint_bytes);

  // Returns whether one more step, a save that is under way and a last one might not fit. `save_seconds` is
  // how long the latest checkpoint took. Call it once in each step, since it times the steps by its calls.
  bool is_running_out(std::optional<double> save_seconds);

 private:
  std::optional<TimeLimit> limit_;
  double guessed_save_seconds_;
  double longest_step_seconds_ = 0;  // with any evaluation that came before the step
  Stopwatch since_last_step_;
};

}  // namespace strain
