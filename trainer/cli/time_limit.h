#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <thread>

namespace strain {

// When Slurm will end this job. A thread keeps asking squeue, since a limit can be changed; where there is no
// squeue, as in a container, SLURM_JOB_END_TIME serves.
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
