// strainctl asks Slurm through its commands, whose output outlasts the releases that libslurm's interface
// does not.
#pragma once

#include <string>

#include "spank/base/environment.h"

namespace strain::spank {

struct ToolOutput {
  bool ok = false;
  std::string text;  // both streams
};

// Runs a program, with no shell.
ToolOutput run_tool(Words command);

// The same, but a failure throws Refusal.
std::string ask_slurm(const Words& command);

// The value of NAME=VALUE in what `scontrol show` prints, or "".
std::string field(const std::string& record, const std::string& name);

// "JOB.STEP", from a task's variables.
std::string step_name(const Environment& slurm);

}  // namespace strain::spank
