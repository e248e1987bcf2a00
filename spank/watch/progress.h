// Decides whether some tasks on this host are all waiting, and have been for a given time.
#pragma once

#include <set>

#include "spank/watch/activity.h"
#include "spank/watch/sampler.h"

namespace strain::spank::watch {

// Maps each task's rank to its process.
using Tasks = std::map<int, pid_t>;

// Says where else the tasks' processes may be, once they have lost their parents.
struct Orphans {
  std::optional<pid_t> ancestor;
  std::optional<pid_t> group;
};

// Returns the time between two looks at tasks that may wait for `limit`.
std::chrono::seconds look_interval(std::chrono::seconds limit);

class Progress {
 public:
  Progress(std::chrono::seconds limit, Orphans orphans, Sampler sampler);

  // Call this once in each look_interval(). It may take that long itself.
  void look(const Tasks& tasks);

  // Starts the clock again if a process has clearly worked since the last look.
  void glance();

  void restart_clock();

  // Time is counted in looks, so the time for which this process is suspended does not count.
  bool has_waited_too_long() const { return waiting_looks_ * look_interval(limit_) >= limit_; }

  // Says why the sampler could not read a busy process, which then counts as working.
  const std::string& problem() const { return sampler_.obstacle(); }

 private:
  std::optional<std::vector<pid_t>> find_unclear();
  bool find_new_processes(const Tasks& tasks);
  bool stay_in_their_waits(const std::vector<pid_t>& pids);
  std::optional<pid_t> find_working(const std::vector<pid_t>& pids);
  std::optional<pid_t> find_outside_native_wait(std::vector<pid_t> pids);

  std::chrono::seconds limit_;
  Orphans orphans_;
  Sampler sampler_;

  std::map<pid_t, Counters> counters_;
  Clock::time_point counted_at_;
  int64_t waiting_looks_ = 0;
  std::map<pid_t, Thread> waits_;  // where each busy process was when it was found waiting
  std::set<pid_t> unexplained_;    // those whose Python stacks do not show a wait
  pid_t last_working_ = 0;
  Clock::duration debt_{};  // the CPU time spent on processes that may be working
  Clock::time_point sample_again_at_;
};

}  // namespace strain::spank::watch
