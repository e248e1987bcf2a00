// Forwards a supervisor's signals to its program, so that the program gets each one exactly once.
//
// With proctrack/cgroup, Slurm signals only the task's own process, which is the supervisor. Other proctrack
// plugins, SignalChildrenProcesses and a terminal signal the program as well. To tell the cases apart, the
// supervisor has a second child that only collects signals: if that child got the signal, so did the program.
#pragma once

#include <sys/types.h>

#include "spank/ending/channel.h"

namespace strain::spank {

class SignalRelay {
 public:
  // The process must have all signals blocked, and no other thread.
  explicit SignalRelay(pid_t program);

  void pass_on(int signal);

 private:
  pid_t program_;
  Channel to_collector_;
};

}  // namespace strain::spank
