#pragma once

#include "trainer/config/options.h"

namespace strain::config {

// Adds the plugin's variables, and checks the flags against each other.
Flags finish(Command command, Arguments arguments);

}  // namespace strain::config
