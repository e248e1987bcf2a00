#pragma once

#include "trainer/kernels/four_bit.h"

namespace strain::cuda {

// The GPU's version of cpu/dequantize.h. It is one launch on the default stream, which LibTorch's operators
// also use. Both pointers must be aligned to 16 bytes. Throws if the launch fails.
void dequantize(const four_bit::Stack& stack, const uint8_t* packed, DType dtype, void* out);

}  // namespace strain::cuda
