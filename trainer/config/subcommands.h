// The commands of the strain program, such as train and export, and what its help says about them.
#pragma once

#include <span>
#include <string>

#include "trainer/config/options.h"

namespace strain::config {

struct Subcommand {
  Command command;
  const char* name;
  const char* summary;
  const char* examples;
  const char* operands = "";  // as they appear in the usage line
};

std::span<const Subcommand> subcommands();

// Throws if no command has this name.
const Subcommand& find_subcommand(const std::string& word);

// Returns the text of `strain --help`.
std::string overview();

}  // namespace strain::config
