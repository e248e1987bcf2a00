#include "trainer/zero/rank_groups.h"

#include <algorithm>
#include <numeric>

namespace strain {
namespace {

// Returns the number of each rank's group.
std::vector<int> groups_by_node(const Communicator& all, int group_size) {
  std::vector<int> by_node(all.size()), groups(all.size());
  std::iota(by_node.begin(), by_node.end(), 0);
  std::ranges::stable_sort(by_node, {}, [&](int rank) { return all.nodes()[rank]; });
  for (int i = 0; i < all.size(); ++i) groups[by_node[i]] = i / group_size;
  return groups;
}

}  // namespace

RankGroups rank_groups(Communicator& all, const Plan& plan) {
  if (plan.replicas == 1) return {all, nullptr};
  const std::vector<int> replica = groups_by_node(all, plan.shards());
  std::vector<int> shard(all.size()), filled(plan.replicas);
  // A communicator numbers its members in the order of their ranks.
  for (int rank = 0; rank < all.size(); ++rank) shard[rank] = filled[replica[rank]]++;
  return {all.group(replica), &all.group(shard)};
}

DataGroup data_group(Communicator& all, const Plan& plan) {
  const int size = plan.activations.sequence_ranks;
  if (size == 1) return {all.rank(), all.size()};
  const std::vector<int> groups = groups_by_node(all, size);
  return {groups[all.rank()], all.size() / size, &all.group(groups)};
}

}  // namespace strain
