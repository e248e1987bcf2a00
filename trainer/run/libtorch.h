#pragma once

#include <memory>
#include <string>

#include "runtime/communicator.h"
#include "runtime/device.h"
#include "runtime/dtype.h"
#include "runtime/job.h"

namespace strain {

// Sets defaults for the variables that LibTorch reads from the environment. Call it before any thread exists.
void set_libtorch_defaults();

// Makes LibTorch and NCCL give the same bits in every run. Call it before any thread exists.
void require_determinism();

// Gives each rank its device, and sets up LibTorch, the kernels' threads and the allocator for it. Every rank
// must call it.
std::unique_ptr<Device> open_unchecked_device(Job& job, bool use_cpu, DType precision, bool tf32 = false);

// The same, but on a GPU it then tests the fused kernels, and switches off any that gives wrong values.
std::unique_ptr<Device> open_compute_device(Job& job, bool use_cpu, DType precision, bool tf32 = false);

// Returns a description such as "1 on the CPU" or "16 on NVIDIA H100 at 0000:07:00.0, connected by nccl".
std::string describe_ranks(const Device& device, const Communicator& communicator);

}  // namespace strain
