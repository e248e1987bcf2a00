// A product of 16-bit matrices, for a processor that can multiply only in fp32. A library would need fp32
// copies of both and of the result, and would then pack those. This widens as it packs.
#pragma once

#include "trainer/kernels/element.h"

namespace strain::cpu {

// One of the strides is 1.
struct Operand {
  const void* data;
  int64_t row_stride, column_stride;
};

// out = a b + bias, with sums in fp32.
struct WidenedProduct {
  int64_t rows, columns, depth;
  DType dtype;  // of a, b and bias
  Operand a, b;
  const void* bias;  // a row, or null
  void* out;         // contiguous
  DType out_dtype;
  bool adds;  // to what `out` holds
};

// The result does not depend on the number of threads.
void multiply_widened(const WidenedProduct& product);

}  // namespace strain::cpu
