#pragma once

#include <array>

namespace strain {

// A rank's yes (1) or no (0) to a few questions, such as whether to save or stop, or the sums of those over
// all ranks. They travel in the step's all-reduce, so the ranks reach the same decision without another
// collective.
using StepVotes = std::array<double, 5>;

}  // namespace strain
