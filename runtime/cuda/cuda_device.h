#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/device.h"

namespace strain {

// The UUIDs of the GPUs in sight, by ordinal, or only of the one that the plugin assigned. It makes no
// context. Empty if CUDA fails: open_cuda_device() then says why.
std::vector<std::string> usable_gpus();

// The GPU that the plugin assigned, or else number `index` of those in sight, modulo their count. Null on a
// host without GPUs, unless `required`. Throws the bare cause where there are GPUs and they cannot be used.
std::unique_ptr<Device> open_cuda_device(int index, bool required);

}  // namespace strain
