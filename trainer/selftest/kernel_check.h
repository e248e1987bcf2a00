#pragma once

#include <string>
#include <vector>

#include "runtime/device.h"
#include "runtime/dtype.h"

namespace strain::selftest {

// The check at start-up: compares each of strain's GPU kernels with its plain definition, on the device and
// in this precision. It switches off any kernel that disagrees, and returns a message for each of those. It
// takes milliseconds, and involves no other rank.
std::vector<std::string> verify_kernels(Device& device, DType precision);

}  // namespace strain::selftest
