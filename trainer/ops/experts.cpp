#include "trainer/ops/experts.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/constant_pad_nd.h>

#include "trainer/ops/autograd.h"
#include "trainer/ops/expert_projection.h"
#include "trainer/ops/expert_rows.h"

namespace strain::ops {
namespace {

// A GEMM on a GPU needs contiguous dimensions that are multiples of this.
constexpr int64_t kAlignedColumns = 8;

// The sum of each group's rows is its product with a column of ones.
void add_expert_bias_gradient(const Weight& bias, const at::Tensor& dy, const Groups& groups) {
  if (!bias.grad.defined()) return;
  const Weight sums{.grad = dy.new_zeros({groups.count(), kAlignedColumns, dy.size(1)})};
  add_grouped_gradient(sums, dy.new_ones({dy.size(0), kAlignedColumns}), dy, groups);
  bias.grad.add_(sums.grad.select(1, 0));
}

// Returns y plus each token's weighted sum of its experts' biases.
at::Tensor with_output_biases(const at::Tensor& y, const Routing& routing, const Weight& bias) {
  const int64_t count = bias.value.size(0), padding = -count & (kAlignedColumns - 1);
  const at::Tensor weights =
      y.new_zeros({y.size(0), count + padding}).scatter(1, routing.experts, routing.weights.to(y.dtype()));
  return y.addmm(weights, at::constant_pad_nd(tracked({bias.value, bias.grad}), {0, 0, 0, padding}));
}

// The routing weights are applied before `down`, not after it. Their gradient then needs only the
// activation, which is computed again, so the experts' outputs are not kept.
class Mixture {
 public:
  Mixture(const at::Tensor& x, const Routing& routing, const ExpertLinear& gate_up,
          const ExpertActivation& activation, const ExpertLinear& down)
      : gate_up_(gate_up, routing.groups),
        down_(down, routing.groups),
        gate_{routing, activation, gate_up.bias.value},
        bias_(gate_up.bias),
        x_(x.detach()),
        needs_dx_(x.requires_grad()) {
    gate_.routing.weights = routing.weights.detach();
  }

  bool trains() const { return gate_up_.trains() || down_.trains() || bias_.grad.defined(); }

  at::Tensor forward(bool needs_result) {
    gate_input_ = gate_up_.forward(by_row(x_));
    at::Tensor unevaluated = needs_result ? at::Tensor() : placeholder(x_, x_.size(1));
    if (!gate_up_.trains()) x_.reset();
    if (!needs_result) return unevaluated;
    at::Tensor rows = gate_.forward(gate_input_);
    if (!at::GradMode::is_enabled()) gate_input_.reset();
    rows = down_.forward(rows);
    return sum_by_token(rows, gate_.routing);
  }

  // Returns the gradients of x and of the routing weights.
  std::vector<at::Tensor> backward(const at::Tensor& dy) {
    at::Tensor dweights = backward_through_down(by_row(dy));
    at::Tensor rows = std::move(gate_input_);  // it now holds its own gradient
    add_expert_bias_gradient(bias_, rows, gate_.routing.groups);
    if (gate_up_.trains()) gate_up_.add_gradients(rows, by_row(x_));
    if (!needs_dx_) return {{}, dweights};
    rows = gate_up_.input_gradient(rows);
    return {sum_by_token(rows, gate_.routing), dweights};
  }

 private:
  at::Tensor by_row(const at::Tensor& by_token) const {
    return by_token.index_select(0, gate_.routing.token_of_row);
  }

  at::Tensor backward_through_down(const at::Tensor& dy) {
    const at::Tensor hidden = down_.input_gradient(dy);
    at::Tensor dweights = gate_.backward(gate_input_, hidden);
    down_.add_gradients(dy, hidden);
    return dweights;
  }

  ExpertProjection gate_up_, down_;
  ExpertGate gate_;
  Weight bias_;
  at::Tensor x_, gate_input_;
  bool needs_dx_;
};

}  // namespace

at::Tensor mix_experts(const at::Tensor& x, const Routing& routing, const ExpertLinear& gate_up,
                       const ExpertActivation& activation, const ExpertLinear& down,
                       Recomputing recomputing) {
  const int64_t padding = gate_up.inputs() - x.size(1);
  const at::Tensor input = padding == 0 ? x : at::constant_pad_nd(x, {0, padding});
  const auto mixture = std::make_shared<Mixture>(input, routing, gate_up, activation, down);
  // An adapter on `down` keeps a value from its forward pass.
  at::Tensor y = mixture->forward(recomputing != Recomputing::kWithoutResult || down.adapter.has_value());
  const Backward backward = [mixture](const at::Tensor& dy) { return mixture->backward(dy); };
  if (input.requires_grad() || routing.weights.requires_grad()) {
    y = with_backward(y, {input, routing.weights}, backward);
  } else if (mixture->trains()) {
    y = with_backward(y, {}, [backward](const at::Tensor& dy) {
      backward(dy);
      return std::vector<at::Tensor>();
    });
  }
  if (down.bias.value.defined()) y = with_output_biases(y, routing, down.bias);
  return padding == 0 ? y : y.narrow(1, 0, x.size(1)).contiguous();
}

}  // namespace strain::ops
