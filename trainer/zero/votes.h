#pragma once

#include <array>

namespace strain {

// A rank's yes (1) or no (0) to a few questions, or the sums over all ranks. They travel with the step's
// loss, so the ranks can decide alike with no collective of their own.
using Votes = std::array<double, 5>;

}  // namespace strain
