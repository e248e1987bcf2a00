// Computes ATen's flash and memory-efficient attention with plain operators. As in the real kernels, the
// backward pass works from the output and the log-sum-exp that the forward pass saved, and the probabilities
// are rounded to the operands' precision before they are multiplied.
#pragma once

#include "tests/gpu/stand_in/computing/aten/call.h"

namespace stand_in {

Stack flash_attention(const Call& call);
Stack flash_attention_backward(const Call& call);
Stack efficient_attention(const Call& call);
Stack efficient_attention_backward(const Call& call);

}  // namespace stand_in
