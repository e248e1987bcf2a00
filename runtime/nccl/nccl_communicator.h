#pragma once

#include <memory>

#include "runtime/communicator.h"

namespace strain {

// Every rank must call it, each with a GPU of its own. `nodes` is what Communicator::nodes() will give.
std::unique_ptr<Communicator> connect_nccl(Job& job, std::vector<int> nodes, int cuda_ordinal);

}  // namespace strain
