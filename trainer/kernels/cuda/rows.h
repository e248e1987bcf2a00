#pragma once

#include "trainer/kernels/rows.h"

namespace strain::cuda {

// Issues the kernel to the default stream, which LibTorch's operators use. Throws if CUDA refuses it.
void run(const RowKernel& kernel);

}  // namespace strain::cuda
