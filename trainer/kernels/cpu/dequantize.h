#pragma once

#include "trainer/kernels/four_bit.h"

namespace strain::cpu {

// Writes the stack's values to `out`, rounded to `dtype`. It runs on the rank's threads.
void dequantize(const four_bit::Stack& stack, const uint8_t* packed, DType dtype, void* out);

}  // namespace strain::cpu
