// A GEMM of 16-bit matrices for a processor that can multiply only in fp32. A library would need fp32 copies
// of both operands and of the result, and would then pack those. This kernel converts to fp32 while it packs.
#pragma once

#include <span>

#include "trainer/kernels/element.h"

namespace strain::cpu {

// A strided matrix. One of the two strides must be 1.
struct Operand {
  const void* data;
  int64_t row_stride, column_stride;
};

// Describes out = a b + bias, accumulated in fp32.
struct WidenedProduct {
  int64_t rows, columns, depth;
  DType dtype;  // the type of a, b and bias
  Operand a, b;
  const void* bias;  // one row that is added to every row, or null
  void* out;
  int64_t out_stride;  // from one row to the next
  DType out_dtype;
  bool adds;  // whether to add to `out` instead of overwriting it
};

// The result does not depend on the number of threads.
void multiply_widened(const WidenedProduct& product);

// Computes many independent products, which may be in fp32 too. The threads share out whole blocks of all of
// them, so a small product is neither split nor waited for.
void multiply_widened(std::span<const WidenedProduct> products);

}  // namespace strain::cpu
