// Includes Slurm's headers. The program that loads the plugin provides the functions, so we do not link
// libslurm.
#pragma once

#include <slurm/slurm.h>

extern "C" {
#include <slurm/spank.h>

// Slurm's programs export these to their plugins, though no installed header declares them.
extern slurm_conf_t slurm_conf;
char* slurm_xstrdup(const char* text);
}

#include "spank/step/options.h"

namespace strain::spank {

// The option that carries the Handoff. Only the nodes register it, so no user sees it in --help.
inline constexpr OptionSpec kHandoffOption{"deepspeed-step", "", OptionSpec::kRequired, ""};

inline spank_option to_spank(const OptionSpec& spec, spank_opt_cb_f callback = nullptr, int index = 0) {
  return {const_cast<char*>(spec.name),
          const_cast<char*>(spec.value),
          const_cast<char*>(spec.help),
          spec.argument,
          index,
          callback};
}

struct StepId {
  uint32_t job = 0;
  uint32_t step = 0;
};

inline StepId step_id(spank_t spank) {
  StepId id;
  spank_get_item(spank, S_JOB_ID, &id.job);
  spank_get_item(spank, S_JOB_STEPID, &id.step);
  return id;
}

// Batch, interactive and extern steps have ids from the top of the range.
inline bool runs_ranks(spank_t spank) { return step_id(spank).step < SLURM_MAX_NORMAL_STEP_ID; }

}  // namespace strain::spank
