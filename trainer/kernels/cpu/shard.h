// Passes over a shard of optimizer state, each threaded and bound by memory bandwidth.
#pragma once

#include "trainer/kernels/element.h"

namespace strain::cpu {

// Scales the gradient, updates the moments and the master weights, and rounds them, all in one pass.
void adam(const AdamStep& step, const AdamArrays& arrays);

// sum += values, or sum = values where `restart` is set.
void accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart);

double squared_norm(const void* values, DType dtype, int64_t numel);

}  // namespace strain::cpu
