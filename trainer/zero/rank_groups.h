// The ways in which a job's ranks are grouped.
#pragma once

#include "runtime/communicator.h"
#include "trainer/zero/plan.h"

namespace strain {

// With hybrid sharding, each group of ranks holds the whole state, and the groups are replicas of each other.
struct RankGroups {
  Communicator& shards;    // the ranks among which this rank's copy of the state is sharded
  Communicator* replicas;  // the ranks that hold the same shard, or null if there is only this one

  // The replicas of a shard each measure and save one slice of it. This returns the number of this rank's
  // slice within the shard, and within the whole unit.
  int slice_in_shard() const { return replicas != nullptr ? replicas->rank() : 0; }
  int slice() const {
    return shards.rank() * (replicas != nullptr ? replicas->size() : 1) + slice_in_shard();
  }
};

// Groups are filled node by node, so one that is no larger than a node usually lies within one. Every rank
// must make the first call for a plan with replicas.
RankGroups rank_groups(Communicator& all, const Plan& plan);

// With sequence parallelism, records are dealt to groups of ranks. Without it, each rank is such a group.
struct DataGroup {
  int index = 0;  // of this rank's group
  int count = 1;
  Communicator* members = nullptr;  // null if the groups are single ranks

  bool is_first_member() const { return members == nullptr || members->rank() == 0; }
};

// These groups are filled node by node too, and every rank must make the first call.
DataGroup data_group(Communicator& all, const Plan& plan);

}  // namespace strain
