#pragma once

#include <array>

#include "trainer/kernels/random.h"
#include "trainer/ops/sequences.h"

namespace strain::ops {

// Each of these dropout sites has the rate 1/2, and gives one random bit of each element's noise.
using NoiseBits = std::array<Dropout, 8>;

// Returns the embeddings x plus NEFTune's noise, which is uniform within alpha / sqrt(length x width) of
// zero. The length is that of the row's own sequence, so the noise does not depend on how a step is divided.
// x holds the sequences' rows from `first_row` on.
at::Tensor add_neftune_noise(const at::Tensor& x, const Sequences& sequences, float alpha,
                             const NoiseBits& bits, int64_t first_row = 0);

}  // namespace strain::ops
