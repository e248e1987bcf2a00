// Each function launches a kernel on the default stream, which LibTorch's operators also use, and throws if
// the launch fails.
#pragma once

#include "trainer/kernels/delta_net.h"

namespace strain::cuda {

void run(const Convolve& k);
void run(const ConvolveTapGradient& k);
void run(const ConvolveStep& k);
void run(const DeltaStep& k);

// Replaces each of `count` square matrices of kDeltaChunkRows rows with the inverse of I + L, where L is the
// part of the matrix below its diagonal.
void invert_unit_triangles(float* matrices, int64_t count);

}  // namespace strain::cuda
