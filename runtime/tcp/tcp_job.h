#pragma once

#include <memory>

#include "runtime/job.h"
#include "runtime/launcher.h"

namespace strain {

// Joins the job over TCP at `place`, where rank 0 listens. Rank 0 prints a line that says so. Throws
// JobFailed if that fails.
std::unique_ptr<Job> join_through_tcp(const Launch& launch, const RendezvousAddress& place,
                                      const Timeouts& timeouts);

}  // namespace strain
