#pragma once

#include <memory>

#include "spank/ending/step_monitor.h"
#include "spank/plugin/slurm_api.h"
#include "spank/step/command_line.h"
#include "spank/step/handoff.h"
#include "spank/usage/usage_report.h"

namespace strain::spank {

// The part of the plugin that runs inside srun, sbatch or salloc. Its methods are listed in the order in
// which Slurm calls them.
class Client {
 public:
  Client(spank_t spank, Settings settings, spank_opt_cb_f on_option);

  void take_option(int index, const char* value);

  // Slurm calls this before anything is allocated, once for each component of a heterogeneous step. Throws
  // Refusal.
  void check_options();

  // Sends the step's description to the nodes. Only srun calls it, after the step is created and before any
  // task starts.
  void hand_off(spank_t spank);

  // Prints why the step failed. It runs as srun exits, after all other output of srun and the tasks.
  void print_last_line(int exit_status);

 private:
  bool typed_an_option() const { return line_.has_option_starting("deepspeed"); }
  bool expects_option() const;
  void set_srun_defaults();
  bool chooses_pmix() const;
  void check_config();
  void check_report() const;
  void start_monitor(StepId step, Handoff& handoff);

  Settings settings_;
  CommandLine line_;
  bool is_srun_;
  bool user_binds_ = false;
  OptionValues values_;
  std::optional<OptionValues> accepted_;  // set if the plugin is on for this step
  Layout layout_;
  std::optional<usage::UsageReport> usage_report_;
  std::unique_ptr<StepMonitor> monitor_;
};

}  // namespace strain::spank
