#pragma once

#include "spank/plugin/monitor_process.h"
#include "spank/plugin/slurm_api.h"
#include "spank/step/handoff.h"
#include "spank/step/task.h"
#include "spank/usage/samplers.h"

namespace strain::spank {

// The part of the plugin that runs inside slurmstepd. Its methods are listed in the order in which Slurm
// calls them.
//
// Only start_task() runs as the user, and only it may fail: a failure anywhere else drains the node, or lets
// srun exit with 0 although nothing ran. The other methods never open a file that the user names.
class Stepd {
 public:
  Stepd(spank_t spank, Settings settings, spank_opt_cb_f on_option);

  void take_handoff(const char* text) { handoff_text_ = text == nullptr ? "" : text; }

  // Runs once on each node, before the tasks are forked.
  void survey_node(spank_t spank);

  // Runs in the task, after Slurm's own binding and just before exec. It exits if the task cannot run.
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
  std::optional<usage::Samplers> samplers_;
  pid_t first_task_ = 0;
  int tasks_ended_ = 0;
  bool failure_reported_ = false;
};

}  // namespace strain::spank
