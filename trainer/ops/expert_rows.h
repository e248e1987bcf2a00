// The row kernels of a mixture of experts, outside autograd. If they are switched off, their definitions in
// ATen's operators run instead.
#pragma once

#include "trainer/kernels/expert_activation.h"
#include "trainer/ops/routing.h"

namespace strain::ops {

// Turns the rows x into weight * activation(x + bias), with the weight and the bias of each row's choice.
struct ExpertGate {
  Routing routing;
  ExpertActivation activation;
  at::Tensor bias;  // [experts, x's width], or undefined

  at::Tensor forward(const at::Tensor& x) const;

  // Overwrites x with its gradient, and dy with the output. Returns the gradient of routing.weights.
  at::Tensor backward(const at::Tensor& x, const at::Tensor& dy) const;
};

// Takes a row for each choice, and returns the sum of each token's rows.
at::Tensor sum_by_token(const at::Tensor& rows, const Routing& routing);

}  // namespace strain::ops
