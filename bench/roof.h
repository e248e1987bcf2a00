#pragma once

#include "trainer/kernels/element.h"

namespace strain::bench {

// Moves the same bytes as cpu::adam with almost no arithmetic, so its time is the limit that memory bandwidth
// sets (the roofline). The gradient and the output must be bf16, and `numel` must be a multiple of 64.
void move_like_adam(const AdamArrays& arrays);

}  // namespace strain::bench
