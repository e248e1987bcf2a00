// The process that runs a node's NodeMonitor under the plugin.
//
// Slurm tells a plugin nothing of signals, and with proctrack/cgroup it signals only slurmstepd's own
// children within the step's cgroup. So the node's first task starts this process as its sibling. It runs as
// the user.
#pragma once

#include "spank/ending/node_monitor.h"

namespace strain::spank {

class MonitorProcess {
 public:
  // In slurmstepd, before the tasks are forked. Throws Refusal.
  MonitorProcess();

  // In the first task, before exec. It completes `setup` with the way to signal the tasks. Throws Refusal.
  void start(NodeMonitor::Setup setup, const Environment& slurm);

  // In slurmstepd, for each task. Nothing if the process is dead.
  std::optional<ReportStatus> task_ended(int wait_status, const std::string& task);

  // In slurmstepd, after the last task.
  void finish(pid_t first_task);

 private:
  std::optional<std::string> ask(const std::string& line);

  Channel to_monitor_;
  Descriptor monitors_end_;
};

}  // namespace strain::spank
