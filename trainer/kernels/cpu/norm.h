#pragma once

#include "trainer/kernels/rows.h"

namespace strain::cpu {

// y = x / sqrt(mean(x^2) + epsilon) * weight. With a bias it is layer norm: x less its mean, and the bias
// added.
struct Norm {
  const void* weight;
  const void* bias;
  float epsilon;
};

void normalize(const Rows& rows, const void* x, const Norm& norm, void* y);

// Overwrites dx and dweight. The bias's gradient is the sum of dy's rows.
void normalize_backward(const Rows& rows, const void* x, const Norm& norm, const void* dy, void* dx,
                        float* dweight);

}  // namespace strain::cpu
