#pragma once

#include "spank/base/text.h"
#include "spank/usage/step_usage.h"

namespace strain::spank::usage {

// Returns the lines that end the step. There are fewer than 20, whatever its size.
Words text_report(const StepUsage& usage);

}  // namespace strain::spank::usage
