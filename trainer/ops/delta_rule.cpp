#include "trainer/ops/delta_rule.h"

#include <ATen/core/grad_mode.h>

#include "trainer/kernels/cpu/delta_rule.h"
#include "trainer/kernels/cuda/delta_net.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/convolution.h"
#include "trainer/ops/delta_chunks.h"
#include "trainer/ops/dispatch.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/plain_delta.h"

namespace strain::ops {
namespace {

// The next two functions compute the rule outside autograd, and return its backward pass. That gets the
// operands again, so it holds only a few states.
using RuleBackward = std::function<void(const DeltaOperands& operands, const DeltaOperands& gradients)>;

RuleBackward rule_in_cpu_cache(const DeltaOperands& operands, const DeltaHeads& heads,
                               const Sequences& sequences, const at::Tensor& final_states,
                               bool differentiates) {
  const int64_t saved_count = differentiates ? sequences.rows() / cpu::kDeltaSegmentRows : 0;
  const at::Tensor saved = operands.gates.new_empty({saved_count, heads.key_width, heads.value_columns()});
  const auto rule = [=, starts = sequences.starts()](const DeltaOperands& of) {
    return cpu::DeltaRule{heads,
                          dtype_of(of.input.scalar_type()),
                          starts,
                          of.input.const_data_ptr(),
                          of.gates.const_data_ptr<float>(),
                          saved_count > 0 ? saved.data_ptr<float>() : nullptr};
  };
  cpu::delta_rule(rule(operands), operands.output.data_ptr(), static_cast<float*>(address(final_states)));
  return [rule](const DeltaOperands& again, const DeltaOperands& gradients) {
    cpu::delta_rule_backward(rule(again), {gradients.output.const_data_ptr(), gradients.input.data_ptr(),
                                           gradients.gates.data_ptr<float>()});
  };
}

RuleBackward rule_by_slabs(const DeltaOperands& operands, const DeltaHeads& heads, const Sequences& sequences,
                           const at::Tensor& final_states) {
  ChunkedDeltaRule rule(heads, cut_into_slabs(sequences, delta_slab_chunks(heads), operands.input.device()));
  rule.forward(operands, final_states);
  return std::bind_front(&ChunkedDeltaRule::backward, std::move(rule));
}

}  // namespace

at::Tensor gated_delta_rule(const DeltaInputs& inputs, const DeltaHeads& heads, const Sequences& sequences,
                            const DeltaState* final_state) {
  TORCH_INTERNAL_ASSERT(inputs.x.size(1) == heads.input_columns() && inputs.gates.is_contiguous());
  const auto rule_input = [inputs, &sequences](const at::Tensor& x) {
    return activate(causal_convolution(x, inputs.convolution, sequences), inputs.activation, {});
  };
  const bool differentiates = at::GradMode::is_enabled();
  const at::Tensor output = inputs.x.new_empty({inputs.x.size(0), heads.value_columns()});
  RuleBackward backward;
  {
    const at::NoGradGuard no_grad;
    if (final_state != nullptr) keep_convolution_history(inputs.x, sequences, final_state->history);
    const at::Tensor final_states = final_state != nullptr ? final_state->matrices : at::Tensor();
    const DeltaOperands operands{rule_input(inputs.x), inputs.gates, output};
    backward = output.is_cpu() && is_fused(Kernel::kDeltaRule)
                   ? rule_in_cpu_cache(operands, heads, sequences, final_states, differentiates)
                   : rule_by_slabs(operands, heads, sequences, final_states);
  }
  return with_backward(output, {inputs.x, inputs.gates}, [=](const at::Tensor& dy) {
    const at::Tensor x = inputs.x.detach().requires_grad_();
    const at::Tensor input = [&] {
      const at::AutoGradMode with_grad(true);
      return rule_input(x);
    }();
    const DeltaOperands gradients{x.new_empty(x.sizes()), inputs.gates.new_empty(inputs.gates.sizes()), dy};
    backward({input, inputs.gates}, gradients);
    input.backward(gradients.input);
    return std::vector{x.grad(), gradients.gates};
  });
}

at::Tensor gated_delta_step(const DeltaInputs& inputs, const DeltaHeads& heads, const DeltaState& state) {
  const at::NoGradGuard no_grad;
  const at::Tensor input =
      activate(convolution_step(inputs.x, inputs.convolution, state.history), inputs.activation, {});
  if (!is_fused(Kernel::kDeltaRule)) {
    const auto [output, matrices] = plain::delta_step(input, inputs.gates, heads, state.matrices);
    state.matrices.copy_(matrices);
    return output;
  }
  at::Tensor output = input.new_empty({input.size(0), heads.value_columns()});
  const DeltaStep kernel{rows_of(input),
                         heads,
                         input.const_data_ptr(),
                         inputs.gates.const_data_ptr<float>(),
                         state.matrices.data_ptr<float>(),
                         output.data_ptr()};
  input.is_cpu() ? cpu::run(kernel) : cuda::run(kernel);
  return output;
}

}  // namespace strain::ops
