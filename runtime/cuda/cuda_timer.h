#pragma once

#include "runtime/compute_timer.h"

namespace strain {

// `stream` must be a CudaStream of the calling thread's current GPU, and must outlive the result.
std::unique_ptr<ComputeTimer> make_cuda_timer(Stream& stream);

}  // namespace strain
