// Reads other processes' Python stacks by running py-spy.
#pragma once

#include <sys/types.h>

#include <utility>

#include "spank/base/due_time.h"
#include "spank/watch/frames.h"

namespace strain::spank::watch {

// Returns whether the process runs Python. If its memory is hidden, only its name can tell.
bool runs_python(pid_t pid);

struct Sample {
  std::vector<Thread> threads;  // the main thread comes first; empty if there is a problem
  std::string problem;          // with its remedy
};

// Each method samples all its processes at once, and gives up on those that py-spy gets stuck on.
class Sampler {
 public:
  // py-spy is sought on `path`, and then on the PATH of the process to sample.
  explicit Sampler(std::string path) : path_(std::move(path)) {}

  // These do not pause the processes. The second also reads the local variables that hold numbers.
  std::vector<Sample> stacks(const std::vector<pid_t>& pids);
  std::vector<Sample> stacks_with_numbers(const std::vector<pid_t>& pids);

  // Returns native_wait() for each process. It pauses those that have a library in which to wait.
  Words native_waits(const std::vector<pid_t>& pids);

  // Samples for a while. Returns a process whose main thread was not always in the same place, if any.
  std::optional<pid_t> find_moving(const std::vector<pid_t>& pids, std::chrono::seconds time, int rate);

  // Says why no stacks can be read, once py-spy has turned out to be missing or to be denied ptrace.
  const std::string& obstacle() const { return obstacle_; }

  // Returns the CPU time that py-spy has used since the last call.
  Clock::duration take_cost() { return std::exchange(cost_, {}); }

 private:
  void note_denial(pid_t pid);
  Words run(const Words& arguments, const std::vector<pid_t>& pids, std::chrono::seconds time = {});
  std::vector<Sample> dump(const Words& options, const std::vector<pid_t>& pids);

  std::string path_;
  std::string program_;  // empty until it is found
  std::string obstacle_;
  pid_t denied_ = 0;
  Clock::time_point denied_at_;
  Clock::duration cost_{};
};

}  // namespace strain::spank::watch
