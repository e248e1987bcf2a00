// Groups the ranks that are in the same place, and says which are the odd ones. It does no I/O.
#pragma once

#include "spank/watch/stacks.h"

namespace strain::spank::watch {

struct Diagnosis {
  // Such as "rank 5 on n3 is in dataset.py:88; the other 31 wait in all_reduce".
  std::string summary;
  // Each group's stack, with the odd groups first, and then NCCL's verdict and any remedies. Each of these
  // parts starts with an empty line.
  std::string details;
  // The node of the ranks that hold up the others. It is "" if none stand out, or if they are on several.
  std::string blamed_node;
};

// A node may occur several times, with different ranks. The details have at most `most_groups` stacks.
Diagnosis diagnose(const std::vector<NodeStacks>& nodes, size_t most_groups);

}  // namespace strain::spank::watch
