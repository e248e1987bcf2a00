// Runs programs side by side and collects their output, without ever waiting past a deadline.
#pragma once

#include <list>

#include "posix/descriptor.h"
#include "spank/base/due_time.h"
#include "spank/base/text.h"

namespace strain::spank::watch {

// A program that still runs when this is destroyed is killed.
class Tool {
 public:
  // `environment` holds NAME=VALUE entries. If the program cannot start, it has ended and its output says
  // why.
  Tool(Words command, Words environment);
  ~Tool();
  Tool(const Tool&) = delete;
  Tool& operator=(const Tool&) = delete;

  pid_t pid() const { return pid_; }
  bool has_ended() const { return !reader_.is_open(); }
  bool succeeded() const { return succeeded_; }
  Clock::duration cpu_time() const { return cpu_time_; }

  // Sends SIGTERM, and leaves the program to end in its own time.
  void abandon();

  // Waits until one of the tools writes or ends. Returns false if all have ended or the deadline has passed.
  static bool read_some(std::list<Tool>& tools, Clock::time_point deadline);

  std::string output;  // standard output and standard error together

 private:
  void read_once();
  void reap();

  pid_t pid_ = 0;
  Descriptor reader_;
  bool succeeded_ = false;
  Clock::duration cpu_time_{};
};

}  // namespace strain::spank::watch
