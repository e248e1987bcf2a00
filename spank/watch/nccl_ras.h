// Asks for the verdict of NCCL's RAS service, which every process has had since NCCL 2.24.
#pragma once

#include <sys/types.h>

#include "spank/base/text.h"

namespace strain::spank::watch {

// Returns nothing unless this very process listens on the service's port, since on a shared node the port may
// be another job's. Returns no lines if the service does not answer within three seconds.
std::optional<Words> ask_nccl(pid_t pid);

// Returns the errors and warnings in the service's status report, or a line that says that there are none.
Words nccl_verdict(std::string_view report);

}  // namespace strain::spank::watch
