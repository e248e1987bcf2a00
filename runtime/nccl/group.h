#pragma once

#include <nccl.h>

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/job.h"

namespace strain {

// Holds an NCCL communicator for some of the job's ranks. The owner must destroy or abort `comm`.
struct NcclGroup {
  ncclComm_t comm = nullptr;
  std::vector<int> ranks;  // the members' global ranks, in ascending order

  // Converts a member's global rank to its rank in `comm`.
  int rank_in_group(int rank) const {
    return static_cast<int>(std::ranges::lower_bound(ranks, rank) - ranks.begin());
  }
};

// Connects this rank to the others of its group. `groups` has a group number for each rank. Every rank must
// call it. A channel is a block of threads on the GPU, with buffers of its own for each peer.
NcclGroup join_group(Job& job, std::span<const int> groups, int max_channels = NCCL_CONFIG_UNDEF_INT);

}  // namespace strain
