// The RMSNorm at the start of a sublayer, together with the residual stream that passes it by. On a GPU, each
// direction is one kernel: the forward one adds the last sublayer's result to the stream, and the backward
// one adds the norm's gradient to the stream's.
#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

struct NormedStream {
  at::Tensor stream;  // use this in place of the input, or the two gradients are added by another kernel
  at::Tensor normed;
};

// Returns stream + update, and the rms_norm() of that sum. `update` may be undefined.
NormedStream add_and_norm(const at::Tensor& stream, const at::Tensor& update, const Weight& weight,
                          float epsilon, float offset = 0);

}  // namespace strain::ops
