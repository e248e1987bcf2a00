#include "trainer/ops/plain.h"

#include <ATen/Context.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>

#include "trainer/ops/autograd.h"

namespace strain::ops::plain {

void seed(const Dropout& dropout, at::Device device) {
  if (dropout.rate == 0) return;
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(dropout.key(0));
}

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon, float offset) {
  if (!weight.value.defined()) return at::rms_norm(x, {x.size(1)}, std::nullopt, epsilon);
  if (offset == 0) return at::rms_norm(x, {x.size(1)}, tracked(weight), epsilon);
  const at::Tensor gain = tracked(weight).to(at::kFloat).add(offset);
  return at::rms_norm(x.to(at::kFloat), {x.size(1)}, gain, epsilon).to(x.scalar_type());
}

at::Tensor layer_norm(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon) {
  return at::layer_norm(x, {x.size(1)}, tracked(weight), tracked(bias), epsilon);
}

at::Tensor rotated(const at::Tensor& x, const at::Tensor& cos_sin, int64_t heads, int64_t head_width,
                   bool backward) {
  const int64_t half = cos_sin.size(2);
  const auto halves = [&](const at::Tensor& rows) {
    return rows.narrow(1, 0, heads * head_width)
        .unflatten(1, {heads, head_width})
        .narrow(2, 0, 2 * half)
        .unflatten(2, {2, half});
  };
  const at::Tensor sines = cos_sin[1].unsqueeze(1), in = halves(x);
  at::Tensor y = x.clone();
  const at::Tensor out = halves(y).mul_(cos_sin[0].view({-1, 1, 1, half}));
  out.select(2, 0).addcmul_(in.select(2, 1), sines, backward ? 1 : -1);
  out.select(2, 1).addcmul_(in.select(2, 0), sines, backward ? -1 : 1);
  return y;
}

at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual) {
  seed(dropout, x.device());
  const at::Tensor dropped = at::dropout(x, dropout.rate, /*train=*/true);
  return residual.defined() ? residual.add(dropped) : dropped;
}

at::Tensor activate(const at::Tensor& x, Activation activation, const Dropout& dropout) {
  const std::vector<at::Tensor> parts = activation.gated ? x.chunk(2, 1) : std::vector{x};
  const Activation::Function function = activation.function;
  const at::Tensor y = function == Activation::kRelu ? parts[0].relu()
                       : function == Activation::kSilu
                           ? at::silu(parts[0])
                           : at::gelu(parts[0], function == Activation::kGeluTanh ? "tanh" : "none");
  return dropout_add(activation.gated ? y.mul(parts[1]) : y, dropout);
}

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                         std::optional<float> gradient_scale, float soft_cap) {
  const at::Tensor columns = labels.unsqueeze(1);
  const at::Tensor squashed = soft_cap != 0 ? logits.to(at::kFloat).div(soft_cap).tanh_() : at::Tensor();
  const at::Tensor log_probabilities =
      (soft_cap != 0 ? squashed.mul(soft_cap) : logits).log_softmax(1, at::kFloat);
  const at::Tensor of_labels = log_probabilities.gather(1, columns);
  if (gradient_scale) {
    const at::Tensor gradient =
        log_probabilities.exp_().scatter_(1, columns, of_labels.expm1()).mul_(*gradient_scale);
    logits.copy_(soft_cap != 0 ? gradient.mul_(squashed.square_().neg_().add_(1)) : gradient);
  }
  return of_labels.squeeze(1).neg();
}

}  // namespace strain::ops::plain
