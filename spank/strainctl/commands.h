#pragma once

#include "spank/step/options.h"

namespace strain::spank {

struct Arguments {
  OptionValues options;
  Words rest;  // the words from the first non-option on, or those after "--"

  bool has(const std::string& name) const { return options.contains(name); }
  std::string get(const std::string& name) const { return has(name) ? options.at(name) : ""; }
};

// Reads --name, --name=value and --name value, as srun does. Throws Refusal.
Arguments parse_arguments(const Words& words, const std::vector<OptionSpec>& specs);

// Each command returns its exit status, or throws Refusal.
int map_command(const Words& words);
int exec_command(const Words& words);
int run_command(const Words& words);
int check_command(const Words& words);
int stacks_command(const Words& words);
int node_stacks_command(const Words& words);

}  // namespace strain::spank
