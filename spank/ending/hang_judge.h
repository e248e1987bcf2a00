// Decides from the watchers' reports whether a step is hung, and gathers their stacks. It does no I/O.
//
// When every watcher has waited too long or fallen silent, the judge asks them all for their stacks. Any of
// them may still answer that it works, which calls the verdict off.
#pragma once

#include <map>

#include "spank/base/due_time.h"
#include "spank/watch/diagnosis.h"

namespace strain::spank {

class HangJudge {
 public:
  explicit HangJudge(std::chrono::seconds limit) : limit_(limit) {}

  // A watcher is known by the first rank that it watches.
  void join(int watcher, const std::string& node, Clock::time_point now);
  void hear(int watcher, std::string line, Clock::time_point now);
  void leave(int watcher);

  // Returns whether some watcher says that its tasks wait, and none says otherwise.
  bool suspects_hang(Clock::time_point now) const;

  // Returns the line to send to every watcher, or nothing if they have been asked already.
  std::optional<std::string> ask_for_stacks(Clock::time_point now);

  // Returns the diagnosis once all have answered, or the time for that has run out. Its summary says how long
  // there has been no progress.
  std::optional<watch::Diagnosis> take_verdict(Clock::time_point now);

  // Returns when to call take_verdict() even if nothing is heard.
  DueTime due_time() const;

 private:
  struct Watched {
    watch::NodeStacks stacks;
    Clock::time_point heard_at;
    bool waiting = false;
    bool left = false;
  };

  std::chrono::seconds limit_;
  std::map<int, Watched> watchers_;
  int round_ = 0;
  std::optional<Clock::time_point> asked_at_;
  std::optional<Clock::time_point> left_at_;  // when the tasks of a watcher last ended
};

}  // namespace strain::spank
