// The srun command that `strainctl run` repeats: which nodes it asks for, and how to move it to others.
#pragma once

#include <optional>
#include <string>

#include "spank/base/environment.h"
#include "spank/step/command_line.h"

namespace strain::spank {

struct StepSize {
  int nodes = 0;
  int tasks = 0;  // 0 if unknown
};

struct StepChanges {
  Words nodes;  // if empty, Slurm chooses them
  // The size that the user's command gave. On fewer nodes, the tasks and the GPUs shrink in proportion.
  StepSize full_size;
  bool is_restart = false;
  // A step keeps its CPUs and GPUs on all of its nodes until the controller gives up on a lost one.
  bool overlaps_lost_step = false;
};

class SrunCommand {
 public:
  // Throws Refusal if the words are not an srun command, or if its step could not move to other nodes.
  SrunCommand(Words words, Environment environment);

  Words required_nodes() const { return expand("nodelist"); }
  Words excluded_nodes() const { return expand("exclude"); }

  // Predicts the step's size in a job that has this many usable nodes.
  StepSize size(int job_nodes) const;

  // Returns the value of the program's --output_dir, or "".
  std::string output_folder() const;

  Words with(const StepChanges& changes) const;

 private:
  Words expand(const std::string& option) const;
  std::string setting(const std::string& option, const std::string& variable) const;
  Words shrinking_options(StepSize full_size, int nodes) const;

  Words words_;
  Environment environment_;
  CommandLine line_;
};

}  // namespace strain::spank
