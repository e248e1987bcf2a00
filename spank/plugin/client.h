#pragma once

#include <memory>

#include "spank/ending/step_monitor.h"
#include "spank/plugin/slurm_api.h"
#include "spank/step/command_line.h"
#include "spank/step/handoff.h"

namespace strain::spank {

// The plugin inside srun, sbatch or salloc. Its methods are in the order of Slurm's calls.
class Client {
 public:
  Client(spank_t spank, Settings settings, spank_opt_cb_f on_option);

  void take_option(int index, const char* value);

  // Once for each component of a heterogeneous step. Nothing is allocated yet. Throws Refusal.
  void check_options();

  // In srun, when the step exists and no task has started.
  void hand_off(spank_t spank);

  // As srun exits, after all that it and the tasks have printed.
  void print_last_line(int exit_status);

 private:
  bool typed_an_option() const { return line_.has_option_starting("deepspeed"); }
  bool expects_option() const;
  void set_srun_defaults();
  bool chooses_pmix() const;
  void check_config();
  void start_monitor(StepId step, Handoff& handoff);

  Settings settings_;
  CommandLine line_;
  bool is_srun_;
  bool user_binds_ = false;
  OptionValues values_;
  std::optional<OptionValues> accepted_;  // set if the step is ours
  Layout layout_;
  std::unique_ptr<StepMonitor> monitor_;
};

}  // namespace strain::spank
