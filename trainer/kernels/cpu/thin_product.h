// The GEMM of a decoding step: a few rows times a linear layer's weights. A library first packs the weights,
// which for so few rows takes as long as the arithmetic. This kernel reads them in place, and prefetches
// the next ones while it multiplies.
#pragma once

#include "runtime/dtype.h"

namespace strain::cpu {

// Describes out = x transpose(weights) + bias, accumulated in fp32. All arrays are contiguous.
struct ThinProduct {
  int64_t rows, columns, depth;
  DType dtype;
  const void* x;        // [rows, depth]
  const void* weights;  // [columns, depth]
  const void* bias;     // [columns], or null
  void* out;            // [rows, columns]
};

// A row of the result depends neither on the other rows nor on the number of threads.
void multiply_thin(const ThinProduct& product);

}  // namespace strain::cpu
