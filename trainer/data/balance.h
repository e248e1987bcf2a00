// Divides pieces of work among ranks that wait for each other after every round. A round takes as long as its
// costliest list, so the sum of those is what is kept small.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace strain {

struct WorkList {
  std::vector<int64_t> pieces;  // indexes into the costs, in ascending order
  double cost = 0;
};

// One list for each rank, in rank order.
using WorkRound = std::vector<WorkList>;

// Returns as few rounds as hold all the pieces in lists of at most `list_size`. `costs` must be in descending
// order. The ranks' totals over all rounds are kept close too. Equal arguments always give the same result.
std::vector<WorkRound> balanced_rounds(std::span<const double> costs, int ranks, int64_t list_size);

}  // namespace strain
