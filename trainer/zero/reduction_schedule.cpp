#include "trainer/zero/reduction_schedule.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

namespace strain {
namespace {

// With more nodes than this, a level among groups of nodes comes first. It adds at most one part in 16 to the
// bytes of a ring.
constexpr int kMostNodesInOneLevel = 16;

int64_t parts_of(int64_t total, int64_t part) { return (total + part - 1) / part; }

// Returns each rank's group at each level. Groups are numbered from 0.
std::vector<std::vector<int>> groups_of_levels(std::span<const int> nodes) {
  const int node_count = std::ranges::max(nodes) + 1;
  std::vector<std::vector<int>> levels;
  if (node_count > 1 && node_count < std::ssize(nodes)) levels.emplace_back(nodes.begin(), nodes.end());
  if (node_count > kMostNodesInOneLevel) {
    // Nodes are dealt to the groups in turn. A node then sums shards that it or its neighbours own.
    const auto group_count = static_cast<int>(std::ceil(std::sqrt(node_count)));
    for (int& group : levels.emplace_back(nodes.begin(), nodes.end())) group %= group_count;
  }
  levels.emplace_back(nodes.size(), 0);
  return levels;
}

std::vector<std::vector<int>> members_of(const std::vector<int>& groups) {
  std::vector<std::vector<int>> members(std::ranges::max(groups) + 1);
  for (int rank = 0; rank < std::ssize(groups); ++rank) members[groups[rank]].push_back(rank);
  return members;
}

float largest_group(const std::vector<int>& groups) {
  return static_cast<float>(std::ranges::max(members_of(groups), {}, &std::vector<int>::size).size());
}

}  // namespace

ReductionSchedule::ReductionSchedule(std::span<const int> nodes, int rank) {
  const auto ranks = static_cast<int>(nodes.size());
  Holdings holdings{std::vector<int>(ranks), std::vector<Shards>(ranks, {0, ranks})};
  std::iota(holdings.groups.begin(), holdings.groups.end(), 0);
  for (std::vector<int>& groups : groups_of_levels(nodes)) {
    Holdings next = regroup(holdings, std::move(groups));
    levels_.push_back(level_between(holdings, next, rank));
    holdings = std::move(next);
  }
}

// The members of a group take equal ranges of shards, in the order of the ranges that they held before. So a
// rank keeps a part of what it had, and its peers are the ranks with the same local rank on other nodes.
ReductionSchedule::Holdings ReductionSchedule::regroup(const Holdings& before, std::vector<int> groups) {
  const int64_t ranks = std::ssize(groups);
  std::vector<Shards> shards(ranks);
  for (std::vector<int>& members : members_of(groups)) {
    const int64_t count = std::ssize(members);
    if (count < ranks) {
      std::ranges::sort(members, {},
                        [&](int rank) { return std::pair(before.shards[rank].first, before.groups[rank]); });
    }
    for (int64_t place = 0; place < count; ++place)
      shards[members[place]] = {static_cast<int>(place * ranks / count),
                                static_cast<int>((place + 1) * ranks / count)};
  }
  return {std::move(groups), std::move(shards)};
}

ReductionSchedule::Level ReductionSchedule::level_between(const Holdings& before, const Holdings& after,
                                                          int rank) {
  // For a mean, each partial sum is divided by the size of the largest group.
  Level level{.summed = after.shards[rank],
              .mean_factor = largest_group(before.groups) / largest_group(after.groups)};
  const auto members = members_of(after.groups);
  for (const std::vector<int>& group : members) {
    std::set<int> merged;
    for (const int member : group) {
      merged.insert(before.groups[member]);
      level.most_shards = std::max(level.most_shards, after.shards[member].end - after.shards[member].first);
    }
    level.most_other_count = std::max(level.most_other_count, static_cast<int>(merged.size()) - 1);
  }

  std::map<int, int> terms{{before.groups[rank], 0}};  // the term number of each earlier group
  const auto add = [&](std::vector<Flow>& flows, int peer, Shards held, Shards wanted, int term) {
    const Shards common{std::max(held.first, wanted.first), std::min(held.end, wanted.end)};
    if (peer != rank && common.first < common.end) flows.push_back({peer, common, wanted.first, term});
  };
  for (const int peer : members[after.groups[rank]]) {
    const int term = terms.emplace(before.groups[peer], terms.size()).first->second;
    add(level.sends, peer, before.shards[rank], after.shards[peer], 0);
    add(level.receives, peer, before.shards[peer], after.shards[rank], term);
  }
  level.other_count = static_cast<int>(terms.size()) - 1;
  return level;
}

// In each round of a level, every rank sums the next chunk of its range. The term from its own earlier group
// is already at that offset in its buffer, or is received there. That is safe because a rank never sends what
// it is about to sum.
std::vector<ReductionRound> ReductionSchedule::rounds(int64_t shard_numel, int64_t scratch_numel,
                                                      Reduction reduction) const {
  constexpr int64_t kAlignment = kReductionAlignmentNumel;
  std::vector<ReductionRound> rounds;
  for (const Level& level : levels_) {
    const int64_t longest = level.most_shards * shard_numel;
    const int64_t count = parts_of(longest, scratch_numel / level.most_other_count / kAlignment * kAlignment);
    const int64_t chunk = parts_of(longest, count * kAlignment) * kAlignment;
    for (int64_t offset = 0; offset < count * chunk; offset += chunk) {
      const auto piece_of = [&](const Flow& flow) {
        const int64_t start = flow.receivers_first * shard_numel + offset;
        const int64_t first = std::max(start, flow.shards.first * shard_numel);
        const int64_t numel = std::min(start + chunk, flow.shards.end * shard_numel) - first;
        if (flow.term == 0) return ReductionRound::Piece{flow.peer, first, numel};
        return ReductionRound::Piece{flow.peer, (flow.term - 1) * chunk + first - start, numel, true};
      };
      const auto pieces_of = [&](const std::vector<Flow>& flows) {
        std::vector<ReductionRound::Piece> pieces(flows.size());
        std::ranges::transform(flows, pieces.begin(), piece_of);
        std::erase_if(pieces, [](const ReductionRound::Piece& piece) { return piece.numel <= 0; });
        return pieces;
      };
      const int64_t first = level.summed.first * shard_numel + offset;
      rounds.push_back({.sends = pieces_of(level.sends),
                        .receives = pieces_of(level.receives),
                        .first = first,
                        .numel = std::clamp<int64_t>(level.summed.end * shard_numel - first, 0, chunk),
                        .other_count = level.other_count,
                        .other_stride = chunk,
                        .factor = reduction == Reduction::kMean ? level.mean_factor : 1,
                        .is_final = &level == &levels_.back()});
    }
  }
  return rounds;
}

}  // namespace strain
