#pragma once

#include <string>

#include "trainer/config/subcommands.h"

namespace strain::config {

// Returns the message for a flag that `subcommand` does not take. `flag` has its dashes, but not its value.
// The message suggests another flag only if that one certainly does what the user asked for.
std::string describe_unknown_flag(const std::string& flag, const Subcommand& subcommand);

}  // namespace strain::config
