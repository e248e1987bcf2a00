// Facts about the hardware for the progress line: a GPU's peak speed, and the memory in use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/device.h"
#include "runtime/dtype.h"

namespace strain {

// Returns the vendor's peak FLOPS for dense GEMMs, given Device::description(). Returns nothing for a CPU, a
// MIG instance or an unknown GPU.
std::optional<double> peak_flops(const std::string& description, DType precision, bool tf32);

// Returns the memory in use on this rank's GPU. On the CPU it returns this process's peak resident memory.
int64_t memory_bytes(const Device& device);

}  // namespace strain
