#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/kernels/four_bit.h"

namespace strain {

// A linear layer's frozen matrix, in 4 bits.
struct FourBitMatrix {
  at::Tensor bytes;  // the stack's groups, aligned to 16 bytes
  four_bit::Stack stack;
  DType precision;

  // Returns a new [out, in] tensor on the bytes' device, with the stack's padding.
  at::Tensor dequantized() const;
};

}  // namespace strain
