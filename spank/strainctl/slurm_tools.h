// Runs Slurm's commands. strainctl uses them instead of libslurm, because their output is stable across
// releases and libslurm's interface is not.
#pragma once

#include <string>

#include "spank/base/environment.h"
#include "spank/step/rendezvous.h"

namespace strain::spank {

struct ToolOutput {
  bool ok = false;
  std::string text;  // standard output and standard error together
};

// Runs a program without a shell, and waits for it.
ToolOutput run_tool(Words command);

// Returns the output of a command. Throws Refusal if the command fails.
std::string ask_slurm(const Words& command);

// Returns the value of NAME=VALUE in the output of `scontrol show`, or "" if there is none.
std::string field(const std::string& record, const std::string& name);

// Reads the output of `sattach --layout`.
Layout parse_layout(const std::string& text);

// Returns "JOB.STEP", read from a task's environment.
std::string step_name(const Environment& slurm);

}  // namespace strain::spank
