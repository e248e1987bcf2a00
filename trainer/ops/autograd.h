// Connects ops to LibTorch's autograd. Its headers compile slowly, so only autograd.cpp includes them.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>
#include <vector>

#include "trainer/ops/weight.h"

namespace strain::ops {

// Takes the gradient of an op's output, which is contiguous, and returns the gradient of each input.
using Backward = std::function<std::vector<at::Tensor>(const at::Tensor& gradient)>;

// Makes `output`, which was computed outside autograd, a function of `inputs`. With no inputs it is a
// function of weights alone. `backward` runs once and is then released; it must not hold `output` itself.
at::Tensor with_backward(const at::Tensor& output, at::TensorList inputs, Backward backward);

// Returns a weight's value, without padding, for use with ATen's own operators. The gradient that autograd
// finds for it is added to the weight's gradient.
at::Tensor tracked(const Weight& padded);

// A finished term of the loss. It hides its autograd graph, so nothing can be computed from it and then be
// differentiated: its backward pass always starts at the term itself, with a gradient of 1.
class [[nodiscard]] LossTerm {
 public:
  explicit LossTerm(at::Tensor scalar);

  // Returns the value, for reporting. It has no gradient.
  at::Tensor detached() const { return scalar_.detach(); }

  void backward() const { scalar_.backward(); }

 private:
  friend void run_backward(const at::Tensor& output, const at::Tensor& gradient,
                           std::span<const LossTerm> terms);

  at::Tensor scalar_;
};

// Runs one backward pass from all of `terms`, and also from `output` if its `gradient` is defined.
void run_backward(const at::Tensor& output, const at::Tensor& gradient, std::span<const LossTerm> terms);

}  // namespace strain::ops
