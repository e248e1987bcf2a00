#include "trainer/zero/rank_groups.h"

#include <algorithm>
#include <numeric>

namespace strain {

RankGroups rank_groups(Communicator& all, const Plan& plan) {
  if (plan.replicas == 1) return {all, nullptr};
  std::vector<int> by_node(all.size());
  std::iota(by_node.begin(), by_node.end(), 0);
  std::ranges::stable_sort(by_node, {}, [&](int rank) { return all.nodes()[rank]; });
  std::vector<int> replica(all.size()), shard(all.size()), filled(plan.replicas);
  for (int i = 0; i < all.size(); ++i) replica[by_node[i]] = i / plan.shards();
  // A communicator numbers its members in the order of their ranks.
  for (int rank = 0; rank < all.size(); ++rank) shard[rank] = filled[replica[rank]]++;
  return {all.group(replica), &all.group(shard)};
}

}  // namespace strain
