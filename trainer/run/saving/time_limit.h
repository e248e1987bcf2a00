#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <thread>

namespace strain {

// Returns how long to wait before asking squeue again. Every query loads the controller, so for most of a job
// there are four an hour. They come sooner at the start, when a mistaken limit is often corrected, and near
// the end, so that the run does not stop for a limit that has been raised.
inline double seconds_to_next_poll(double seconds_running, double seconds_left) {
  constexpr double kShortestPause = 10, kFirstPause = 60, kLongestPause = 900;
  const double usual = std::clamp(4 * seconds_running, kFirstPause, kLongestPause);
  return std::clamp(seconds_left / 3, kShortestPause, usual);
}

// Knows when Slurm will end this job. A thread asks squeue now and then, since the limit can be changed. If
// there is no squeue, as in a container, SLURM_JOB_END_TIME is used.
class TimeLimit {
 public:
  TimeLimit();

  // Whether this is a Slurm job whose end could not be found out.
  bool unknown() const { return unknown_; }

  // Returns infinity if there is no limit, or none is known.
  double seconds_left() const;

 private:
  bool ask(const std::string& job, const std::stop_token& stop);

  std::atomic<double> end_;  // in seconds of the steady clock
  bool unknown_ = false;
  std::jthread asker_;
};

}  // namespace strain
