#include "trainer/ops/layers.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include "trainer/kernels/cpu/norm.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/dispatch.h"
#include "trainer/ops/padding.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/product.h"

namespace strain::ops {
namespace {

using Gradients = std::vector<at::Tensor>;

at::Tensor same_shape(const at::Tensor& x) { return x.new_empty(x.sizes()); }

at::Tensor normalize(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon) {
  const at::Tensor y = same_shape(x);
  const cpu::Norm norm{weight.value.data_ptr(), address(bias.value), epsilon};
  cpu::normalize(rows_of(x), x.data_ptr(), norm, y.data_ptr());
  return with_backward(y, x, [=](const at::Tensor& dy) {
    const at::Tensor dx = same_shape(x);
    const at::Tensor dweight = x.new_empty({x.size(1)}, at::kFloat);
    cpu::normalize_backward(rows_of(x), x.data_ptr(), norm, dy.data_ptr(), dx.data_ptr(),
                            dweight.data_ptr<float>());
    if (weight.grad.defined()) weight.grad.add_(dweight);
    add_bias_gradient(bias, dy);
    return Gradients{dx};
  });
}

bool has_fused_norm(const at::Tensor& x) { return x.is_cpu() && is_fused(Kernel::kNorm); }

at::Tensor rotated(const at::Tensor& x, const at::Tensor& cos_sin, int64_t heads, bool backward) {
  const at::NoGradGuard no_grad;
  if (!is_fused(Kernel::kRotation)) return plain::rotated(x, cos_sin, heads, backward);
  at::Tensor y = same_shape(x);
  const float* cosines = cos_sin.const_data_ptr<float>();
  run_on_device_of(x, Rotate{rows_of(x), x.data_ptr(), heads, cos_sin.size(2), cosines,
                             cosines + cos_sin.stride(0), backward, y.data_ptr()});
  return y;
}

at::Tensor dropped(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual = {}) {
  at::Tensor y = same_shape(x);
  run_on_device_of(x, DropoutAdd{rows_of(x), x.data_ptr(), address(residual), dropout, y.data_ptr()});
  return y;
}

at::Tensor activated(const at::Tensor& x, Activation activation, const Dropout& dropout) {
  at::Tensor y = x.new_empty({x.size(0), activation.gated ? x.size(1) / 2 : x.size(1)});
  run_on_device_of(x, Activate{rows_of(y), x.data_ptr(), activation, dropout, y.data_ptr()});
  return y;
}

// Returns dx. If `y` is defined, it also recomputes the output into `y`.
at::Tensor activated_backward(const at::Tensor& x, Activation activation, const Dropout& dropout,
                              const at::Tensor& dy, const at::Tensor& y = {}) {
  at::Tensor dx = same_shape(x);
  run_on_device_of(
      x, Activate{rows_of(dy), x.data_ptr(), activation, dropout, address(y), dy.data_ptr(), dx.data_ptr()});
  return dx;
}

// Both x and the result have the weight's padding.
at::Tensor padded_linear(const at::Tensor& x, const Linear& layer) {
  return with_backward(product(x, layer.weight.value.t(), layer.bias.value), x, [=](const at::Tensor& dy) {
    add_weight_gradient(layer.weight, dy, x);
    add_bias_gradient(layer.bias, dy);
    return Gradients{product(dy, layer.weight.value)};
  });
}

at::Tensor side_by_side(const at::Tensor& x, const std::vector<Linear>& layers) {
  std::vector<at::Tensor> parts;
  parts.reserve(layers.size());
  for (const Linear& layer : layers) parts.push_back(padded_linear(x, layer));
  return parts.size() == 1 ? parts.front() : at::cat(parts, 1);
}

}  // namespace

at::Tensor embed(const Weight& table, const at::Tensor& ids, at::ScalarType type,
                 std::optional<int64_t> padding) {
  const Weight rows = table.unpadded();
  return with_backward(rows.value.index_select(0, ids).to(type), {}, [=](const at::Tensor& dy) {
    if (!rows.grad.defined()) return Gradients();
    const at::Tensor counted = padding ? dy.masked_fill(ids.eq(*padding).unsqueeze(1), 0) : dy;
    rows.grad.index_add_(0, ids, counted.to(at::kFloat));
    return Gradients();
  });
}

at::Tensor linear(const at::Tensor& x, const Linear& layer) {
  return unpad_output(padded_linear(pad_input(x, layer.weight), layer), layer.weight);
}

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon) {
  return has_fused_norm(x) ? normalize(x, weight.unpadded(), {}, epsilon)
                           : plain::rms_norm(x, weight, epsilon);
}

at::Tensor layer_norm(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon) {
  return (has_fused_norm(x) ? normalize : plain::layer_norm)(x, weight.unpadded(), bias.unpadded(), epsilon);
}

at::Tensor rotate(const at::Tensor& x, const at::Tensor& cos_sin, int64_t heads) {
  return with_backward(rotated(x, cos_sin, heads, false), x,
                       [=](const at::Tensor& dy) { return Gradients{rotated(dy, cos_sin, heads, true)}; });
}

at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual) {
  if (!is_fused(Kernel::kDropout) || dropout.rate == 0) return plain::dropout_add(x, dropout, residual);
  const Gradients inputs = residual.defined() ? Gradients{x, residual} : Gradients{x};
  return with_backward(dropped(x, dropout, residual), inputs,
                       [dropout, count = inputs.size()](const at::Tensor& dy) {
                         Gradients gradients{dropped(dy, dropout), dy};
                         gradients.resize(count);
                         return gradients;
                       });
}

at::Tensor activate(const at::Tensor& x, Activation activation, const Dropout& dropout) {
  if (!is_fused(Kernel::kActivation)) return plain::activate(x, activation, dropout);
  return with_backward(activated(x, activation, dropout), x, [=](const at::Tensor& dy) {
    return Gradients{activated_backward(x, activation, dropout, dy)};
  });
}

at::Tensor activate_linear(const at::Tensor& x, Activation activation, const Dropout& dropout,
                           const Linear& layer) {
  const Weight &weight = layer.weight, &bias = layer.bias;
  if (!is_fused(Kernel::kActivation))
    return unpad_output(padded_linear(plain::activate(x, activation, dropout), layer), weight);
  const at::Tensor y = product(activated(x, activation, dropout), weight.value.t(), bias.value);
  const auto backward = [=](const at::Tensor& dy) {
    // The kernel reads the gradient of the linear layer's input, and writes that input over it.
    const at::Tensor hidden = product(dy, weight.value);
    const at::Tensor dx = activated_backward(x, activation, dropout, hidden, hidden);
    add_weight_gradient(weight, dy, hidden);
    add_bias_gradient(bias, dy);
    return Gradients{dx};
  };
  return unpad_output(with_backward(y, x, backward), weight);
}

at::Tensor feed_forward(at::Tensor x, const std::vector<Linear>& up, Activation activation,
                        const Dropout& dropout, const Linear& down) {
  x = side_by_side(pad_input(x, up.front().weight), up);  // outside training, this frees the input
  return activate_linear(x, activation, dropout, down);
}

}  // namespace strain::ops
