#pragma once

#include "trainer/kernels/rows.h"

namespace strain::cpu {

// The parameters of RMSNorm, y = x / sqrt(mean(x^2) + epsilon) * weight. If `bias` is not null, it is
// LayerNorm instead, which first subtracts the mean from x and finally adds the bias.
struct Norm {
  const void* weight;
  const void* bias;
  float epsilon;
};

void normalize(const Rows& rows, const void* x, const Norm& norm, void* y);

// Overwrites dx and dweight. The caller computes the bias's gradient, which is the sum of dy's rows.
void normalize_backward(const Rows& rows, const void* x, const Norm& norm, const void* dy, void* dx,
                        float* dweight);

}  // namespace strain::cpu
