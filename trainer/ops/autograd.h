// How ops join LibTorch's autograd, whose headers are slow enough to compile that only this file has them.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "trainer/ops/weight.h"

namespace strain::ops {

// From the gradient of an op's output, which is contiguous, to that of each input.
using Backward = std::function<std::vector<at::Tensor>(const at::Tensor& gradient)>;

// Makes `output`, which was computed outside autograd, a function of `inputs`. With no inputs it is a
// function of weights alone. `backward` runs once and is then released; it must not hold `output` itself.
at::Tensor with_backward(const at::Tensor& output, at::TensorList inputs, Backward backward);

// A weight's value for ATen's own operators, in its true shape. What autograd finds for it is added to the
// weight's gradient.
at::Tensor tracked(const Weight& padded);

}  // namespace strain::ops
