// Says what the user could change, where a step's figures leave little doubt.
#pragma once

#include <string>
#include <vector>

#include "spank/usage/step_usage.h"

namespace strain::spank::usage {

struct Advice {
  std::string topic;  // a fixed name, for programs that read the JSON
  std::string text;
};

// Returns at most one piece of advice on each topic, however many ranks it concerns.
std::vector<Advice> advise(const StepUsage& usage);

}  // namespace strain::spank::usage
