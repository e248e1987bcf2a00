// The process that runs a node's NodeMonitor under the plugin.
//
// Slurm does not tell a plugin about signals, and with proctrack/cgroup it signals only slurmstepd's own
// children within the step's cgroup. So the node's first task starts this process as its sibling, which makes
// it a child of slurmstepd. It runs as the user.
#pragma once

#include "spank/ending/node_monitor.h"

namespace strain::spank {

class MonitorProcess {
 public:
  // Call this in slurmstepd, before the tasks are forked. Throws Refusal.
  MonitorProcess();

  // Call this in the first task, before exec. It fills in the `slurmstepd`, `orphans` and `signal_tasks` of
  // `setup`. Throws Refusal.
  void start(NodeMonitor::Setup setup, const Environment& slurm);

  // If the step is watched, call this in every task, before exec.
  void watch_this_task(int rank);

  // Call this in slurmstepd when a task exits. Returns nothing if the monitor process is dead.
  std::optional<ReportStatus> task_ended(int wait_status, const std::string& task);

  // Call this in slurmstepd after the last task has exited.
  void finish(pid_t first_task);

 private:
  std::optional<std::string> ask(const std::string& line);

  Channel to_monitor_;
  Descriptor monitors_end_;
};

}  // namespace strain::spank
