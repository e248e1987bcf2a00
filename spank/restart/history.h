// The attempts that `strainctl run` has made. It decides whether a failure is repeating, and does no I/O.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spank/base/text.h"

namespace strain::spank {

// Describes one run of srun. Its times are in seconds since `strainctl run` started.
struct Attempt {
  enum Outcome {
    kFinished,
    kStopped,  // with status 75, or in response to a signal
    kFailed,
    kKilled,  // a task died of SIGKILL
    kLostNode,
  };

  Outcome outcome = kFinished;
  int status = 0;  // srun's
  std::string cause;
  size_t nodes = 0;
  double started = 0;
  double ended = 0;  // when it failed, if it did

  // Whether it saved a checkpoint. This is unknown until the job has one.
  std::optional<bool> saved;
  double unsaved_seconds = 0;  // the time from its start or its last checkpoint to its end

  bool failed() const { return outcome >= kFailed; }
};

class History {
 public:
  void add(const Attempt& attempt);

  int size() const { return static_cast<int>(attempts_.size()); }

  // Returns how many attempts in a row have failed with no progress between them.
  int repeats() const { return repeats_; }

  // Returns whether another attempt would most likely fail too. One that leaves out a newly blamed node gets
  // one more chance.
  bool is_stuck(bool leaves_out_a_node) const;

  // Returns a table of the last attempts, under a line that gives the cost of all failures.
  Words summary() const;

 private:
  std::vector<Attempt> attempts_;
  int repeats_ = 0;
  double last_failure_seconds_ = 0;
};

// Returns text such as "2.4s", "12m03s" or "5h07m".
std::string format_seconds(double seconds);

}  // namespace strain::spank
