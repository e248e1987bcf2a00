#pragma once

#include <nccl.h>

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/job.h"

namespace strain {

// A communicator of NCCL's for some of the job's ranks. Whoever holds it destroys or aborts `comm`.
struct NcclGroup {
  ncclComm_t comm = nullptr;
  std::vector<int> ranks;  // of the job, ascending

  // The rank that NCCL knows a member by.
  int rank_in_group(int rank) const {
    return static_cast<int>(std::ranges::lower_bound(ranks, rank) - ranks.begin());
  }
};

// Connects this rank to those that have the same number in `groups`, which has one for each rank. Every rank
// must call it. A channel is a block of threads on the GPU, with buffers of its own for each peer.
NcclGroup join_group(Job& job, std::span<const int> groups, int max_channels = NCCL_CONFIG_UNDEF_INT);

}  // namespace strain
