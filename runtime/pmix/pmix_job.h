#pragma once

#include <memory>

#include "runtime/job.h"

namespace strain {

bool built_with_pmix();

// Joins the job through the PMIx server that the environment names. Throws JobFailed if that fails.
//
// Returns null if there are several ranks and an earlier program of their tasks has used the server. The
// server would hand out that program's values, and would end a fence early when a neighbour's earlier program
// disconnects.
std::unique_ptr<Job> join_through_pmix(const Timeouts& timeouts);

}  // namespace strain
