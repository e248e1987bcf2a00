// A mixture of experts. Its work is proportional to the chosen experts, and it drops no token. It uses no
// atomic additions, so its results repeat bit for bit.
#pragma once

#include "trainer/kernels/expert_activation.h"
#include "trainer/ops/expert_linear.h"
#include "trainer/ops/recomputing.h"
#include "trainer/ops/routing.h"

namespace strain::ops {

// Returns each token's sum of weight * down(activation(gate_up(x))) over its experts. It is differentiable in
// x and in routing.weights. For the backward pass it keeps only x and the activation's input.
at::Tensor mix_experts(const at::Tensor& x, const Routing& routing, const ExpertLinear& gate_up,
                       const ExpertActivation& activation, const ExpertLinear& down,
                       Recomputing recomputing = Recomputing::kNo);

}  // namespace strain::ops
