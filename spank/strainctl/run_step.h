// Runs srun once for `strainctl run`, passes signals on, and ends the step as soon as one of its nodes is
// lost.
#pragma once

#include <set>
#include <string>

#include "spank/restart/step_reports.h"
#include "spank/strainctl/run_job.h"
#include "spank/strainctl/run_signals.h"

namespace strain::spank {

struct StepResult {
  int status = 0;  // srun's, or 128 plus the signal that killed it
  StepReports reports;
  Words nodes;
  std::set<std::string> lost_nodes;
  Clock::time_point started_at;
  Clock::time_point ended_at;  // when it failed, if it did
  DueTime signalled_at;        // when this process last caught a signal
};

// `nodes` are those on which the step is expected to run. Throws Refusal if srun cannot be started.
StepResult run_step(const Words& srun, Environment environment, const Words& nodes, const Allocation& job,
                    CaughtSignals& signals);

}  // namespace strain::spank
