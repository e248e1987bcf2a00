#pragma once

#include <map>
#include <string>

#include "runtime/device.h"
#include "runtime/dtype.h"

namespace strain {

// Whether the device can compute in `precision`.
bool supports(const Device& device, DType precision);

// Of the software that drives a GPU, by name; none for the host.
std::map<std::string, std::string> software_versions(const Device& device);

}  // namespace strain
