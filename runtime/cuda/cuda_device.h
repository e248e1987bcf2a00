#pragma once

#include <memory>

#include "runtime/device.h"

namespace strain {

// The GPU that the plugin assigned, or else the local rank's among those in sight. Null on a host without
// GPUs, unless `required`. Throws the bare cause where there are GPUs and they cannot be used.
std::unique_ptr<Device> open_cuda_device(int local_rank, bool required);

}  // namespace strain
