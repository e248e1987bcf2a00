// The part of failure handling that runs next to the tasks, as their user. There is one on each node under
// the plugin, and one for each task under `strainctl exec`.
//
// Its process belongs to the step, so it receives every signal that Slurm sends to the whole step. When the
// step fails it signals the tasks itself, so it works even if the controller is down.
#pragma once

#include <functional>

#include "spank/base/environment.h"
#include "spank/ending/channel.h"
#include "spank/ending/reports.h"
#include "spank/ending/restart_link.h"
#include "spank/ending/step_signals.h"
#include "spank/ending/watcher.h"

namespace strain::spank {

// Says how far the report of a task's exit has spread.
enum class ReportStatus {
  kNothingToDo,           // the task did not fail, or every node now knows of a failure
  kSomeNodesUnreachable,  // the StepMonitor has the report, but cannot reach every node
  kNotAcknowledged,       // the StepMonitor did not answer
};

class NodeMonitor {
 public:
  struct Setup {
    report::Address step_monitor;
    int tasks = 1;  // the number of tasks that it watches, starting at rank SLURM_PROCID
    pid_t slurmstepd = 0;
    bool ends_tasks = true;
    int terminate_delay_seconds = 0;  // the time from the failure to SIGTERM
    int grace_seconds = 0;            // the time from SIGTERM to SIGKILL
    // When Slurm sends this signal, it means that the step has failed. It is treated as an ordinary signal
    // while the StepMonitor can reach every node.
    std::optional<int> failure_signal;
    int watch_seconds = 0;  // see Options
    watch::Orphans orphans;
    std::function<void(int signal)> signal_tasks;
    // Called for each signal that this process receives.
    std::function<void(int signal)> on_signal = [](int) {};
    // Returns lines for the StepMonitor's `on_usage`. Unless it is null, it is called every second, after
    // each signal from Slurm, and a last time in leave(). It must not block.
    std::function<Words(bool last)> sample_usage;
  };

  // The process must have all signals blocked. `slurm` holds the environment of the first task that it
  // watches.
  NodeMonitor(Setup setup, const Environment& slurm);

  // If the step is watched, call this for each task as it starts.
  void watch_task(int rank, pid_t pid);

  // Waits for one event and handles it. Returns whether `other` is ready.
  bool wait(pollfd other, DueTime deadline = std::nullopt);

  // Reports that a task has exited, which may take a few seconds. `task` is the result of name_task().
  ReportStatus task_ended(int wait_status, const std::string& task);

  // Call this after the last task has exited. If the step has failed, it kills any processes that the tasks
  // left behind.
  void leave();

 private:
  void connect();
  void send_report(const std::string& line);
  bool await_acknowledgements();
  void read_signals();
  void read_lines();
  void read_watcher();
  void start_ending();
  void run_timers();
  void send_usage(bool last);

  Setup setup_;
  RestartLink restart_link_;
  std::string join_line_;
  Descriptor signal_queue_;
  StepSignals signals_;
  std::optional<Watcher> watcher_;

  Channel connection_;
  int unacknowledged_ = 0;
  bool joined_ = false;
  bool all_connected_ = false;
  DueTime reconnect_at_;
  std::chrono::milliseconds reconnect_pause_{5};

  bool stopping_ = false;  // the tasks are handling a signal, and must not be interrupted
  bool failed_ = false;
  DueTime terminate_at_;
  DueTime kill_at_;
  DueTime sample_usage_at_;
};

// Returns a name for messages, such as "rank 3 on node n2 (host host2)".
std::string name_task(const Environment& slurm);

}  // namespace strain::spank
