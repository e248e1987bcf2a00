#pragma once

#include "trainer/config/options.h"

namespace strain::config {

// Checks the parsed flags against each other, adds the plugin's variables, and returns the command's flags.
// It adds what is wrong to `arguments.mistakes`. The result is valid only if that stays empty.
Flags finish(Command command, Arguments& arguments);

}  // namespace strain::config
