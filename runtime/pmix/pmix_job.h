#pragma once

#include <memory>

#include "runtime/job.h"

namespace strain {

bool built_with_pmix();

// Meets the ranks of the PMIx server that the environment names. Throws JobFailed.
//
// Null for several ranks whose tasks have used the server before. It would give them the earlier programs'
// values, and end a fence early when a neighbour's earlier program disconnects.
std::unique_ptr<Job> join_through_pmix(const Patience& timeouts);

}  // namespace strain
