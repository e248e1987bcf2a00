// What a run's figures are measured against.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/device.h"
#include "runtime/dtype.h"

namespace strain {

// The maker's figure for dense matrix products, by a Device's description. Nothing for a CPU, a MIG instance
// or a GPU that is not in the table.
std::optional<double> peak_flops(const std::string& description, DType precision, bool tf32);

// What is in use on this rank's GPU, or on the host the most that this process has held.
int64_t memory_bytes(const Device& device);

}  // namespace strain
