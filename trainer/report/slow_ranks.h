// Finds ranks that compute more slowly than the others, step after step.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/rank_work.h"

namespace strain {

struct SlowRank {
  int rank;
  double factor;  // the median of its time for a FLOP, over that of the ranks that it was compared with
  int steps;      // the number of steps in which it was compared
};

// In each step, a rank is compared with the ranks that had about as much work, since the time for a FLOP
// depends on the batch. It is slow if it took at least 1.2 times as long as their median, in three quarters
// of a window of steps. A window has at least 20 such comparisons, and 5 seconds of the rank's work.
class SlowRanks {
 public:
  // Takes each rank's work in one step, and returns the ranks that have now proved slow. A rank is returned
  // again only after a window in which it kept up.
  std::vector<SlowRank> add_step(std::span<const RankWork> work);

 private:
  struct Window {
    std::vector<double> factors;
    double seconds = 0;
    bool is_reported = false;
  };

  std::vector<Window> windows_;  // one for each rank
};

// `hosts` has each rank's host. `sharing_ranks` is the number of ranks that share each sequence.
std::string slow_rank_note(const SlowRank& slow, std::span<const std::string> hosts, int sharing_ranks = 1);

}  // namespace strain
