// Tells a task that fails from one that ends because Slurm has signalled the whole step.
#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>

#include "spank/ending/due_time.h"

namespace strain::spank {

// Any status but this and 0 is a task's failure. It is EX_TEMPFAIL, with which every rank of the trainer says
// that it has saved its work and stopped.
inline constexpr int kStoppedStatus = 75;

// Ranks that fail together get this long to say why and to exit with a status of their own.
inline constexpr int kTerminateDelaySeconds = 2;

// Of what wait() gives.
bool is_failure(int wait_status);

// The signals that Slurm has sent to the whole step.
class StepSignals {
 public:
  void note(int signal, Clock::time_point now);

  // Whether a task that has just ended with this wait() status did so in answer to one of them. Other tasks
  // may then be saving their work. A crash is no answer, unless SIGTERM has told the tasks to shut down.
  bool caused(int wait_status, Clock::time_point now) const;

 private:
  std::set<int> requests_;  // the signals that ask something of a program, unlike SIGCONT
  std::optional<Clock::time_point> requested_at_;
  std::optional<Clock::time_point> continued_at_;
  bool slurm_will_end_step_ = false;
};

// "exited with status 7", or "was killed by signal 11 (Segmentation fault)".
std::string describe_exit(int wait_status);

}  // namespace strain::spank
