#pragma once

#include <string>

#include "spank/usage/step_usage.h"

namespace strain::spank::usage {

// Returns the report as a JSON document, with one line for each node, rank and GPU.
// docs/reference/usage-report.md describes its keys.
std::string json_report(const StepUsage& usage);

}  // namespace strain::spank::usage
