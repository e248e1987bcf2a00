// A causal depthwise convolution over packed sequences, none of which sees the one before it. `x` is
// contiguous [rows, width], and the weight is [width, 1, taps], as torch's Conv1d stores it.
#pragma once

#include "trainer/ops/sequences.h"
#include "trainer/ops/weight.h"

namespace strain::ops {

// It is differentiable, and saves only x.
at::Tensor causal_convolution(const at::Tensor& x, const Weight& weight, const Sequences& sequences);

// Fills `history`, which is [sequences, taps - 1, width], with each sequence's last rows. A shorter sequence
// has zeros before its start.
void keep_convolution_history(const at::Tensor& x, const Sequences& sequences, const at::Tensor& history);

// Convolves one new row of each sequence, outside autograd, and moves it into the history.
at::Tensor convolution_step(const at::Tensor& x, const Weight& weight, const at::Tensor& history);

}  // namespace strain::ops
