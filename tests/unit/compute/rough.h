// Conditions under which a missing wait or gather cannot go unnoticed. In a program that links rough.cpp,
// every worker stream also sleeps at random.
#pragma once

#include "runtime/communicator.h"

namespace strain::test {

// Fills with NaN whatever a collective leaves stale: the other ranks' shards before an all-gather, and after
// a reduce-scatter.
std::unique_ptr<Communicator> poisoning(std::unique_ptr<Communicator> host_communicator);

}  // namespace strain::test
