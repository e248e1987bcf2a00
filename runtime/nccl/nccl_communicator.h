#pragma once

#include <memory>

#include "runtime/communicator.h"

namespace strain {

// Every rank must call it, each with a GPU of its own.
std::unique_ptr<Communicator> connect_nccl(Job& job, int cuda_ordinal);

}  // namespace strain
