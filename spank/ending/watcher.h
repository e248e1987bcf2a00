// The process that watches a NodeMonitor's tasks for --deepspeed-watch. It is separate from the monitor
// because reading a hung process can block. It talks to the HangJudge, through the monitor.
#pragma once

#include "spank/ending/channel.h"
#include "spank/watch/progress.h"
#include "spank/watch/stacks.h"

namespace strain::spank {

class Watcher {
 public:
  // `slurm` is the environment of the first task. The calling process must have all signals blocked.
  Watcher(std::chrono::seconds limit, const watch::Orphans& orphans, const Environment& slurm);
  ~Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  void add_task(int rank, pid_t pid);

  // Call this when Slurm signals the step, as it does to suspend and resume it.
  void restart_clock();

  // These two carry the lines from and to the HangJudge. They work like Channel's.
  void send(const std::string& line) { channel_.send(line); }
  std::optional<std::string> next_line() { return channel_.next_line(); }
  pollfd events() const { return channel_.events(); }

  // Returns the lines that tell the HangJudge that all the tasks have exited.
  Words last_lines() const;

 private:
  pid_t pid_ = -1;
  Channel channel_;
  watch::NodeStacks exited_;
};

}  // namespace strain::spank
