#pragma once

#include "trainer/kernels/rows.h"

namespace strain::cpu {

// The parameters of RMSNorm, y = x / sqrt(mean(x^2) + epsilon) * (offset + weight). If `bias` is not null, it
// is LayerNorm instead, which first subtracts the mean from x and finally adds the bias.
struct Norm {
  const void* weight;  // if it is null, the rows are not scaled
  const void* bias;
  float epsilon;
  float offset = 0;
};

void normalize(const Rows& rows, const void* x, const Norm& norm, void* y);

// Overwrites dx and dweight. The caller computes the bias's gradient, which is the sum of dy's rows.
void normalize_backward(const Rows& rows, const void* x, const Norm& norm, const void* dy, void* dx,
                        float* dweight);

}  // namespace strain::cpu
