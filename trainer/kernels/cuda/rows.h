#pragma once

#include "trainer/kernels/rows.h"

namespace strain::cuda {

// Launches the kernel on the default stream, which LibTorch's operators also use. Throws if the launch fails.
void run(const RowKernel& kernel);

}  // namespace strain::cuda
