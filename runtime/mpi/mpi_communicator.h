#pragma once

#include <memory>

#include "runtime/communicator.h"

namespace strain {

// Starts MPI. Every rank must call it, and only once, because MPI cannot be initialized twice.
std::unique_ptr<Communicator> connect_mpi(Job& job, std::vector<int> nodes);

}  // namespace strain
