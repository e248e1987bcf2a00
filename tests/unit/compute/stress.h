// Stresses the engine so that a missing wait or all-gather changes the result. In a program that links
// stress.cpp, every worker stream also sleeps at random.
#pragma once

#include "runtime/communicator.h"

namespace strain::test {

// Wraps a communicator, and fills stale memory with NaN: the other ranks' shards, before an all-gather and
// after a reduce-scatter.
std::unique_ptr<Communicator> poisoning(std::unique_ptr<Communicator> host_communicator);

}  // namespace strain::test
