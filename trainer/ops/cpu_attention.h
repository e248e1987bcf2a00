// Gives tensors to the CPU's attention kernel.
#pragma once

#include "trainer/ops/attention.h"

namespace strain::ops {

// Returns whether x is on the CPU, and the kernel is switched on.
bool uses_cpu_attention(const at::Tensor& x);

// Implements ops::attention.
at::Tensor cpu_attention(const AttentionInputs& inputs, const AttentionShape& shape);

// Runs only the forward pass. Sequence i has its keys from row key_starts[i] on. It has key_lengths[i] of
// them if those are given, and otherwise all up to the next sequence.
at::Tensor attend_on_cpu(const AttentionInputs& inputs, const AttentionShape& shape,
                         std::span<const int64_t> key_starts, std::span<const int64_t> key_lengths = {});

}  // namespace strain::ops
