#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/kernels/four_bit.h"

namespace strain {

// The frozen matrix of a linear layer, or those of a layer's experts, in 4 bits.
struct FourBitMatrix {
  at::Tensor bytes;  // the stack's groups, aligned to 16 bytes
  four_bit::Stack stack;
  DType precision;

  // Returns a new [out, in] tensor on the bytes' device, with the stack's padding.
  at::Tensor dequantized() const;

  // Returns a view of some of the stack's repeats.
  FourBitMatrix repeats(int64_t first, int64_t count) const;
};

}  // namespace strain
