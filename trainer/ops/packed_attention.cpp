#include "trainer/ops/packed_attention.h"

#include <ATen/core/grad_mode.h>

#include "trainer/ops/autograd.h"
#include "trainer/ops/private_operators.h"
#include "trainer/ops/tiled_attention.h"

namespace strain::ops {
namespace {

struct AttentionPasses {
  Attended (*forward)(const Heads&, const AttentionShape&);
  Heads (*backward)(const Heads&, const AttentionShape&, const Attended&, const at::Tensor&);
};

AttentionPasses passes_of(AttentionMethod method) {
  if (method == AttentionMethod::kFlash) return {flash_attention, flash_attention_backward};
  if (method == AttentionMethod::kEfficient) return {efficient_attention, efficient_attention_backward};
  return {tiled_attention, tiled_attention_backward};
}

// Returns [rows, heads] from either layout of Attended::log_sums.
at::Tensor log_sums_by_row(const at::Tensor& log_sums, const Sequences& queries) {
  if (log_sums.dim() == 2) return log_sums.t();
  const at::Tensor cells = log_sums.narrow(2, 0, queries.longest()).transpose(1, 2).flatten(0, 1);
  const at::Tensor& cell_of_row = queries.grid().cell_of_row;
  return cell_of_row.defined() ? cells.index_select(0, cell_of_row) : cells;
}

// A sink is a score whose value is zero, so its gradient is its probability times -(dout . out).
at::Tensor sinks_gradient(const at::Tensor& sinks, const Attended& result, const at::Tensor& dout,
                          const Sequences& queries) {
  const at::ScalarType wide = result.log_sums.scalar_type();
  const at::Tensor probabilities = sinks.to(wide).sub(log_sums_by_row(result.log_sums, queries)).exp_();
  return dout.to(wide, /*non_blocking=*/false, /*copy=*/true)
      .mul_(result.out)
      .sum(2)
      .mul_(probabilities)
      .sum(0)
      .neg_();
}

}  // namespace

// A sink only enlarges the softmax's denominator. A backward pass that is given the changed output and
// log-sum-exp therefore finds the right gradients without knowing of it.
void add_sinks(Attended& result, const at::Tensor& sinks, const Sequences& queries) {
  const at::Tensor wide = sinks.to(result.log_sums.scalar_type());
  result.out.mul_(log_sums_by_row(result.log_sums, queries).sub(wide).sigmoid_().unsqueeze(2));
  result.log_sums = result.log_sums.logaddexp(wide.unsqueeze(1)).contiguous();
}

at::Tensor packed_attention(AttentionMethod method, const Heads& in, const at::Tensor& sinks,
                            const AttentionShape& shape) {
  const AttentionPasses passes = passes_of(method);
  Attended result;
  {
    const at::NoGradGuard no_grad;
    result = passes.forward(in, shape);
    if (sinks.defined()) add_sinks(result, sinks, *shape.queries);
  }
  std::vector<at::Tensor> inputs{in.queries, in.keys, in.values};
  if (sinks.defined()) inputs.push_back(sinks);
  if (in.bias.defined()) inputs.push_back(in.bias);
  return with_backward(result.out.detach(), inputs, [=](const at::Tensor& dout) {
    const at::Tensor of_sinks =
        sinks.requires_grad() ? sinks_gradient(sinks, result, dout, *shape.queries) : at::Tensor();
    const Heads gradients = passes.backward(in, shape, result, dout);
    return std::vector{gradients.queries, gradients.keys, gradients.values,
                       sinks.defined() ? of_sinks : gradients.bias};
  });
}

}  // namespace strain::ops
