// Which pairs of ranks the self-test times, and which ranks or links it calls slow. These are pure functions.
#pragma once

#include <string>
#include <vector>

namespace strain::selftest {

// Something is slow below this share of its peers' median rate. Sound hardware varies far less.
inline constexpr double kSlowShare = 0.5;

inline constexpr int kNoPeer = -1;

// Each rank's peer, or kNoPeer. A rank has one link at a time, so that no link's time depends on another's.
using Pairing = std::vector<int>;

// `nodes` gives each rank's node, numbered from 0. These pair each rank with the next on its node, in a ring.
std::vector<Pairing> pairings_within_nodes(const std::vector<int>& nodes);

// These pair each rank with the one in its place on the next node that has as many, in a ring.
std::vector<Pairing> pairings_between_nodes(const std::vector<int>& nodes);

// Of a rank, or of the link between it and a peer.
struct Rate {
  double value;
  int rank;
  int peer = kNoPeer;
};

struct SpeedVerdict {
  bool slow;
  std::string detail;
};

// Compares rates that should be alike, of which there is at least one. `names` has a name for each rank.
SpeedVerdict judge_speed(std::vector<Rate> rates, const std::string& unit,
                         const std::vector<std::string>& names);

}  // namespace strain::selftest
