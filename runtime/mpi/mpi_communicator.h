#pragma once

#include <memory>

#include "runtime/communicator.h"

namespace strain {

// Every rank must call it, and only once: MPI cannot start again.
std::unique_ptr<Communicator> connect_mpi(Job& job, std::vector<int> nodes);

}  // namespace strain
