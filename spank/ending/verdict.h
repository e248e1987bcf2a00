// Decides from the nodes' reports whether a step has failed, and what the user is told. It does no I/O.
#pragma once

#include <string>

#include "spank/ending/step_signals.h"

namespace strain::spank {

// The first outcome is final: a failed step cannot become a stopping one, and a task's exit cannot fail a
// stopping step.
class Verdict {
 public:
  enum Outcome { kRunning, kStopping, kFailed };

  Outcome outcome() const { return outcome_; }
  const std::string& cause() const { return cause_; }

  void note_signal(int signal, Clock::time_point now) { signals_.note(signal, now); }
  void note_stopping();

  // Records an error that the program has already printed itself.
  void note_explanation(const std::string& text, Clock::time_point now);

  // Returns the line to print now, or "".
  std::string note_failure(int wait_status, const std::string& text, Clock::time_point now);

  // Returns true if this refusal is the step's first failure.
  bool note_refusal(const std::string& text);

  // A hang is the one exception to the rule above, since nothing else would end the step.
  void note_hang(const std::string& text);

  // Returns the line to print after a step has ended with a nonzero status, or "" if no cause is known.
  std::string last_line(Clock::time_point now) const;

 private:
  bool explained_within(Clock::duration time, Clock::time_point now) const;

  Outcome outcome_ = kRunning;
  StepSignals signals_;
  std::string cause_;
  std::string explanation_;
  Clock::time_point explained_at_;
};

}  // namespace strain::spank
