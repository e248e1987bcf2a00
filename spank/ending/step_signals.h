// Distinguishes a task that fails from one that exits because Slurm has signalled the whole step.
#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>

#include "spank/base/due_time.h"

namespace strain::spank {

// Every rank of the trainer exits with this status (EX_TEMPFAIL) after it has saved its work and stopped. Any
// other status except 0 is a failure.
inline constexpr int kStoppedStatus = 75;

// The delay between a failure and SIGTERM. It lets ranks that fail together print their errors and exit with
// their own status.
inline constexpr int kTerminateDelaySeconds = 2;

// `wait_status` is the status from wait().
bool is_failure(int wait_status);

// Records the signals that Slurm has sent to the whole step.
class StepSignals {
 public:
  void note(int signal, Clock::time_point now);

  // Returns whether one of these signals caused a task to exit with this wait() status. If so, other tasks
  // may be saving their work. A crash counts only if SIGTERM has told the tasks to shut down.
  bool caused(int wait_status, Clock::time_point now) const;

 private:
  std::set<int> requests_;  // the signals that ask a program to act, unlike SIGCONT
  std::optional<Clock::time_point> requested_at_;
  std::optional<Clock::time_point> continued_at_;
  bool slurm_will_end_step_ = false;
};

// Returns a phrase such as "exited with status 7" or "was killed by signal 11 (Segmentation fault)".
std::string describe_exit(int wait_status);

}  // namespace strain::spank
