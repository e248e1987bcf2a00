// Multi-threaded passes over a shard of optimizer state. Memory bandwidth limits the speed of each.
#pragma once

#include "trainer/kernels/element.h"

namespace strain::cpu {

// Scales the gradient, updates the moments and the master weights, and writes the rounded weights. Doing all
// of it in one pass reads each array from memory only once.
void adam(const AdamStep& step, const AdamArrays& arrays);

// Computes sum += values, or sum = values if `restart` is set.
void accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart);

double squared_norm(const void* values, DType dtype, int64_t numel);

}  // namespace strain::cpu
