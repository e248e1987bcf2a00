#pragma once

#include <memory>

#include "runtime/communicator.h"

namespace strain {

// Starts NCCL. Every rank must call it, each with a GPU of its own. Communicator::nodes() will return
// `nodes`.
std::unique_ptr<Communicator> connect_nccl(Job& job, std::vector<int> nodes, int cuda_ordinal);

}  // namespace strain
