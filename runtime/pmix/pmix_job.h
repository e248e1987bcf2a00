#pragma once

#include <memory>

#include "runtime/job.h"

namespace strain {

bool built_with_pmix();

// Meets the ranks of the PMIx server that the environment names. Throws JobFailed.
std::unique_ptr<Job> join_through_pmix(const Patience& patience);

}  // namespace strain
