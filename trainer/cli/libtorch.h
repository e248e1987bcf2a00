#pragma once

#include <memory>

#include "runtime/device.h"
#include "runtime/job.h"

namespace strain {

// Opens this rank's device, and sets up LibTorch, the kernels' threads and the allocator for it.
std::unique_ptr<Device> start_computing(const Job& job, bool use_cpu, bool tf32);

}  // namespace strain
