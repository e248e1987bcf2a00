#pragma once

#include <map>
#include <string>

#include "runtime/device.h"
#include "runtime/dtype.h"

namespace strain {

// Returns whether the device can compute in `precision`.
bool supports(const Device& device, DType precision);

// Returns a GPU's compute capability, such as 90 for an H100. It is 0 for the CPU.
int compute_capability(const Device& device);

// Returns the versions of CUDA, the driver and NCCL, by name. The result is empty for the CPU.
std::map<std::string, std::string> software_versions(const Device& device);

}  // namespace strain
