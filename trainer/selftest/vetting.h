#pragma once

#include <string>
#include <vector>

#include "runtime/device.h"
#include "runtime/dtype.h"

namespace strain::selftest {

// Runs each of strain's GPU kernels beside its plain definition, on the device and in this precision. One
// that disagrees is switched off, and gets a line in the result. It takes milliseconds, and no other rank.
std::vector<std::string> vet_kernels(Device& device, DType precision);

}  // namespace strain::selftest
