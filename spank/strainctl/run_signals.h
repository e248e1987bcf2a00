// Catches the signals that `strainctl run` passes on to its step.
#pragma once

#include <poll.h>

#include <csignal>
#include <vector>

#include "posix/descriptor.h"

namespace strain::spank {

// A process may have only one. It uses handlers, because srun would inherit a mask of blocked signals.
class CaughtSignals {
 public:
  CaughtSignals();

  // This becomes ready when a signal arrives, or when a child exits.
  pollfd events() const { return {reader_.get(), POLLIN}; }

  // Returns the signals that have arrived since the last call.
  std::vector<int> take();

  // Returns whether one of them has told the job to end. SIGUSR1 and SIGUSR2 do not.
  bool told_to_end() const { return told_to_end_; }

 private:
  Descriptor reader_;
  bool told_to_end_ = false;
};

inline bool is_user_signal(int signal) { return signal == SIGUSR1 || signal == SIGUSR2; }

}  // namespace strain::spank
