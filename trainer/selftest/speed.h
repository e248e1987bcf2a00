// Decides which pairs of ranks the self-test times, and which ranks or links it reports as slow. These are
// pure functions.
#pragma once

#include <string>
#include <vector>

namespace strain::selftest {

// A rank or link is slow if its rate is below this share of the median. Healthy hardware varies far less.
inline constexpr double kSlowShare = 0.5;

inline constexpr int kNoPeer = -1;

// Each rank's peer, or kNoPeer. A rank has one link at a time, so that no link's time depends on another's.
using Pairing = std::vector<int>;

// Returns rounds of pairings that link each rank to the next one on its node, in a ring. `nodes` gives each
// rank's node, numbered from 0.
std::vector<Pairing> pairings_within_nodes(const std::vector<int>& nodes);

// Returns rounds of pairings that link each rank to the one with the same local rank on the next node that
// has such a rank, in a ring.
std::vector<Pairing> pairings_between_nodes(const std::vector<int>& nodes);

// The speed of a rank, or of the link between it and a peer.
struct Rate {
  double value;
  int rank;
  int peer = kNoPeer;
};

struct SpeedVerdict {
  bool slow;
  std::string detail;
};

// Compares rates that should be similar. There must be at least one, and `names` must have a name for each
// rank.
SpeedVerdict judge_speed(std::vector<Rate> rates, const std::string& unit,
                         const std::vector<std::string>& names);

}  // namespace strain::selftest
