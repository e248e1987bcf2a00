#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <thread>

namespace strain {

// How long to wait before asking squeue again. Every question loads the controller, so most of a job asks
// four times an hour. It asks sooner at its start, when a mistaken limit is often corrected, and as its end
// nears, so that it does not stop for a limit that has been raised.
inline double seconds_to_next_question(double seconds_running, double seconds_left) {
  constexpr double kShortestPause = 10, kFirstPause = 60, kLongestPause = 900;
  const double usual = std::clamp(4 * seconds_running, kFirstPause, kLongestPause);
  return std::clamp(seconds_left / 3, kShortestPause, usual);
}

// When Slurm will end this job. A thread asks squeue now and then, since a limit can be changed; where there
// is no squeue, as in a container, SLURM_JOB_END_TIME serves.
class TimeLimit {
 public:
  TimeLimit();

  // In a Slurm job whose end could not be learnt.
  bool unknown() const { return unknown_; }

  // Infinite where there is no limit, or none is known.
  double seconds_left() const;

 private:
  bool ask(const std::string& job, const std::stop_token& stop);

  std::atomic<double> end_;  // in seconds of the steady clock
  bool unknown_ = false;
  std::jthread asker_;
};

}  // namespace strain
