#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/device.h"

namespace strain {

// Returns the UUIDs of the visible GPUs by ordinal, or only that of the GPU that the plugin assigned. It
// creates no CUDA context. The result is empty if CUDA fails, and open_cuda_device() then says why.
std::vector<std::string> usable_gpus();

// Opens the GPU that the plugin assigned, or else visible GPU number `index`, modulo their count. Returns
// null on a host without GPUs, unless `required`. If there are GPUs that cannot be used, it throws the cause
// alone, and the caller adds the context.
std::unique_ptr<Device> open_cuda_device(int index, bool required);

}  // namespace strain
