// The part of failure handling that runs beside the tasks, as their user: once on each node under the plugin,
// and once for each task under `strainctl exec`.
//
// Its process is one of the step's, so it receives every signal that Slurm sends to the whole step. When the
// step fails it signals the tasks itself, and so needs no controller.
#pragma once

#include <functional>

#include "spank/base/environment.h"
#include "spank/ending/channel.h"
#include "spank/ending/reports.h"
#include "spank/ending/step_signals.h"

namespace strain::spank {

// What came of a task's end.
enum class ReportStatus {
  kNothingToDo,           // it was no failure, or every node now knows of one
  kSomeNodesUnreachable,  // the StepMonitor has named the failure, but cannot tell every node
  kNotAcknowledged,       // the StepMonitor did not answer
};

class NodeMonitor {
 public:
  struct Setup {
    report::Address step_monitor;
    int tasks = 1;  // that this one answers for, from SLURM_PROCID on
    pid_t slurmstepd = 0;
    bool ends_tasks = true;
    int terminate_delay_seconds = 0;  // from the failure to SIGTERM
    int grace_seconds = 0;            // from there to SIGKILL
    // From Slurm, this means that the step has failed, unless the StepMonitor can reach every node.
    std::optional<int> failure_signal;
    std::function<void(int signal)> signal_tasks;
    std::function<void(int signal)> on_signal = [](int) {};  // for each that this process receives
  };

  // The process must have all signals blocked. `slurm` has the variables of its first task.
  NodeMonitor(Setup setup, const Environment& slurm);

  // Waits for one event and handles it. Returns whether `other` is ready.
  bool wait(pollfd other, DueTime deadline = std::nullopt);

  // `task` names it, as "rank 3 on node n2 (host host2)". Takes up to a few seconds.
  ReportStatus task_ended(int wait_status, const std::string& task);

  // After the last task. Kills what the tasks of a failed step have left behind.
  void leave();

 private:
  void connect();
  void send_report(const std::string& line);
  bool await_acknowledgements();
  void read_signals();
  void read_lines();
  void start_ending();
  void run_timers();

  Setup setup_;
  std::string join_line_;
  Descriptor signal_queue_;
  StepSignals signals_;

  Channel connection_;
  int unacknowledged_ = 0;
  bool joined_ = false;
  bool all_connected_ = false;
  DueTime reconnect_at_;
  std::chrono::milliseconds reconnect_pause_{5};

  bool stopping_ = false;  // the tasks are answering a signal, and must be left to it
  bool failed_ = false;
  DueTime terminate_at_;
  DueTime kill_at_;
};

// "rank 3 on node n2 (host host2)"
std::string name_task(const Environment& slurm);

}  // namespace strain::spank
