#pragma once

#include <memory>

#include "runtime/job.h"
#include "runtime/launcher.h"

namespace strain {

// Meets the other tasks of `launch` at `place`, where rank 0 listens, and says so. Throws JobFailed.
std::unique_ptr<Job> join_through_tcp(const Launch& launch, const RendezvousAddress& place,
                                      const Patience& timeouts);

}  // namespace strain
