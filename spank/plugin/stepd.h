#pragma once

#include "spank/plugin/monitor_process.h"
#include "spank/plugin/slurm_api.h"
#include "spank/step/handoff.h"
#include "spank/step/task.h"

namespace strain::spank {

// The plugin inside slurmstepd. Its methods are in the order of Slurm's calls.
//
// Only start_task runs as the user, and only there may anything fail: a failure anywhere else drains the node
// or lets srun exit 0 with nothing run. The others open nothing that the user names.
class Stepd {
 public:
  Stepd(spank_t spank, Settings settings, spank_opt_cb_f on_option);

  void take_handoff(const char* text) { handoff_text_ = text == nullptr ? "" : text; }

  // Once on each node, before the tasks are forked.
  void survey_node(spank_t spank);

  // In the task, after Slurm's own binding and just before exec. Ends the process if the task cannot run.
  void start_task(spank_t spank);

  void note_exit(spank_t spank);

 private:
  [[noreturn]] void refuse(const Environment& environment, const std::string& text) const;
  report::Address srun_address(const Environment& environment) const;
  void start_monitor(spank_t spank, const Environment& environment);
  void report_exit(spank_t spank, int wait_status);

  std::optional<std::string> handoff_text_;
  bool command_was_locked_;
  bool active_ = false;
  std::string refusal_;
  Step step_;
  Node node_;
  Handoff handoff_;
  std::optional<MonitorProcess> monitor_;
  pid_t first_task_ = 0;
  int tasks_ended_ = 0;
  bool failure_reported_ = false;
};

}  // namespace strain::spank
