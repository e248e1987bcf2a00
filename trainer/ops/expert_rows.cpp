#include "trainer/ops/expert_rows.h"

#include <ATen/core/grad_mode.h>

#include "trainer/ops/dispatch.h"
#include "trainer/ops/plain.h"

namespace strain::ops {
namespace {

at::Tensor plain_clamped_gate(const at::Tensor& x, const ExpertActivation& activation) {
  const at::Tensor pairs = x.unflatten(1, {-1, 2}), gate = pairs.select(2, 0).clamp_max(activation.limit);
  const at::Tensor up = pairs.select(2, 1).clamp(-activation.limit, activation.limit);
  return gate.mul(gate.mul(activation.alpha).sigmoid()).mul(up.add(1));
}

// Like the kernel, it computes in fp32.
at::Tensor plain_gate(const ExpertGate& gate, const at::Tensor& x, const at::Tensor& weights) {
  const auto by_row = [&](const at::Tensor& by_choice) {
    return by_choice.flatten().index_select(0, gate.routing.choice_of_row);
  };
  at::Tensor wide = x.to(at::kFloat);
  if (gate.bias.defined()) wide = wide.add(gate.bias.index_select(0, by_row(gate.routing.experts)));
  const at::Tensor y = gate.activation.is_clamped()
                           ? plain_clamped_gate(wide, gate.activation)
                           : plain::activate(wide, {gate.activation.function, /*gated=*/true}, {});
  return y.mul(by_row(weights).unsqueeze(1)).to(x.scalar_type());
}

GateExperts gate_kernel(const ExpertGate& gate, const at::Tensor& x, const at::Tensor& y) {
  const Routing& routing = gate.routing;
  TORCH_INTERNAL_ASSERT(x.is_contiguous() && routing.weights.is_contiguous() &&
                        routing.experts.is_contiguous() &&
                        (!gate.bias.defined() || gate.bias.is_contiguous()));
  return {.rows = rows_of(y),
          .x = x.data_ptr(),
          .activation = gate.activation,
          .choices = routing.choice_of_row.const_data_ptr<int64_t>(),
          .experts = routing.experts.const_data_ptr<int64_t>(),
          .weights = routing.weights.const_data_ptr<float>(),
          .bias = address(gate.bias),
          .y = y.data_ptr()};
}

}  // namespace

at::Tensor ExpertGate::forward(const at::Tensor& x) const {
  const at::NoGradGuard no_grad;
  if (!is_fused(Kernel::kExperts)) return plain_gate(*this, x, routing.weights);
  at::Tensor y = x.new_empty({x.size(0), x.size(1) / 2});
  run_on_device_of(x, gate_kernel(*this, x, y));
  return y;
}

at::Tensor ExpertGate::backward(const at::Tensor& x, const at::Tensor& dy) const {
  if (!is_fused(Kernel::kExperts)) {
    const at::AutoGradMode with_grad(true);
    const at::Tensor input = x.detach().requires_grad_(), weights = routing.weights.detach().requires_grad_();
    const at::Tensor y = plain_gate(*this, input, weights);
    y.backward(dy);
    x.copy_(input.grad());
    dy.copy_(y.detach());
    return weights.grad();
  }
  at::Tensor dweights = routing.weights.new_empty(routing.weights.sizes());
  GateExperts kernel = gate_kernel(*this, x, dy);
  kernel.dy = dy.data_ptr();
  kernel.dx = x.data_ptr();
  kernel.dweights = dweights.data_ptr<float>();
  run_on_device_of(x, kernel);
  return dweights;
}

at::Tensor sum_by_token(const at::Tensor& rows, const Routing& routing) {
  const int64_t tokens = routing.experts.size(0), chosen = routing.experts.size(1);
  if (!is_fused(Kernel::kExperts))
    return rows.index_select(0, routing.row_of_choice).view({tokens, chosen, -1}).sum(1);
  TORCH_INTERNAL_ASSERT(rows.is_contiguous());
  at::Tensor y = rows.new_empty({tokens, rows.size(1)});
  run_on_device_of(rows, SumRows{rows_of(y), rows.data_ptr(), routing.row_of_choice.const_data_ptr<int64_t>(),
                                 chosen, y.data_ptr()});
  return y;
}

}  // namespace strain::ops
