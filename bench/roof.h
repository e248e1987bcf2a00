#pragma once

#include "trainer/kernels/element.h"

namespace strain::bench {

// Reads and writes what cpu::adam does, with one addition for each store. Gradient and output are bf16, and
// `numel` is a multiple of 64.
void move_like_adam(const AdamArrays& arrays);

}  // namespace strain::bench
