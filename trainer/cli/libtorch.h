#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/device.h"
#include "runtime/dtype.h"
#include "runtime/job.h"

namespace strain {

// Settings that LibTorch takes from the environment. Call it before any thread exists.
void set_libtorch_defaults();

// Makes LibTorch and NCCL give the same bits in every run. Call it before any thread exists.
void require_determinism();

// Opens this rank's device, and sets up LibTorch, the kernels' threads and the allocator for it.
std::unique_ptr<Device> start_computing(const Job& job, const DeviceChoice& choice, DType precision,
                                        bool tf32);

// Checks a GPU's fused kernels, and returns warnings of those that it has switched off. Every rank must call
// it.
std::vector<std::string> vet_kernels(Job& job, Device& device, DType precision);

}  // namespace strain
