#include "trainer/ops/layers.h"

#include <ATen/core/grad_mode.h>

#include "trainer/kernels/cpu/layers.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/product.h"

namespace strain::ops {
namespace {

using Gradients = std::vector<at::Tensor>;

cpu::Rows rows_of(const at::Tensor& x) {
  TORCH_INTERNAL_ASSERT(x.is_contiguous());
  return {x.size(0), x.size(1), dtype_of(x.scalar_type())};
}

at::Tensor same_shape(const at::Tensor& x) { return x.new_empty(x.sizes()); }

at::Tensor normalize(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon) {
  const at::Tensor y = same_shape(x);
  const cpu::Norm norm{weight.value.data_ptr(), bias.value.defined() ? bias.value.data_ptr() : nullptr,
                       epsilon};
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

at::Tensor rotated(const at::Tensor& x, const at::Tensor& turns, int64_t heads, bool backward) {
  const at::NoGradGuard no_grad;
  if (!x.is_cpu()) return plain::rotated(x, turns, heads, backward);
  at::Tensor y = same_shape(x);
  const cpu::Rotation rotation{heads, turns.size(2), turns[0].data_ptr<float>(), turns[1].data_ptr<float>(),
                               backward};
  cpu::rotate(rows_of(x), x.data_ptr(), rotation, y.data_ptr());
  return y;
}

}  // namespace

at::Tensor embed(const Weight& table, const at::Tensor& ids, at::ScalarType type,
                 std::optional<int64_t> padding) {
  return with_backward(table.value.index_select(0, ids).to(type), {}, [=](const at::Tensor& dy) {
    if (!table.grad.defined()) return Gradients();
    const at::Tensor counted = padding ? dy.masked_fill(ids.eq(*padding).unsqueeze(1), 0) : dy;
    table.grad.index_add_(0, ids, counted.to(at::kFloat));
    return Gradients();
  });
}

at::Tensor linear(const at::Tensor& x, const Weight& weight, const Weight& bias) {
  return with_backward(product(x, weight.value.t(), bias.value), x, [=](const at::Tensor& dy) {
    add_weight_gradient(weight, dy, x);
    add_bias_gradient(bias, dy);
    return Gradients{product(dy, weight.value)};
  });
}

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon) {
  return x.is_cpu() ? normalize(x, weight, {}, epsilon) : plain::rms_norm(x, weight, epsilon);
}

at::Tensor layer_norm(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon) {
  return (x.is_cpu() ? normalize : plain::layer_norm)(x, weight, bias, epsilon);
}

at::Tensor rotate(const at::Tensor& x, const at::Tensor& turns, int64_t heads) {
  return with_backward(rotated(x, turns, heads, false), x,
                       [=](const at::Tensor& dy) { return Gradients{rotated(dy, turns, heads, true)}; });
}

at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual) {
  if (!x.is_cpu() || dropout.rate == 0) return plain::dropout_add(x, dropout, residual);
  const at::Tensor y = same_shape(x);
  const void* addend = residual.defined() ? residual.data_ptr() : nullptr;
  cpu::dropout_add(rows_of(x), x.data_ptr(), addend, dropout, y.data_ptr());
  const Gradients inputs = residual.defined() ? Gradients{x, residual} : Gradients{x};
  return with_backward(y, inputs, [dropout, count = inputs.size()](const at::Tensor& dy) {
    Gradients gradients{same_shape(dy), dy};
    cpu::dropout_add(rows_of(dy), dy.data_ptr(), nullptr, dropout, gradients[0].data_ptr());
    gradients.resize(count);
    return gradients;
  });
}

at::Tensor activate(const at::Tensor& x, Activation activation, const Dropout& dropout) {
  if (!x.is_cpu()) return plain::activate(x, activation, dropout);
  const at::Tensor y = x.new_empty({x.size(0), activation.gated ? x.size(1) / 2 : x.size(1)});
  cpu::activate(rows_of(y), x.data_ptr(), activation, dropout, y.data_ptr());
  // A plain ReLU's slope shows in its output, which the next layer keeps anyway.
  const at::Tensor kept = activation.function == Activation::kRelu && !activation.gated ? y.detach() : x;
  return with_backward(y, x, [=](const at::Tensor& dy) {
    const at::Tensor dx = same_shape(kept);
    cpu::activate_backward(rows_of(dy), kept.data_ptr(), activation, dropout, dy.data_ptr(), dx.data_ptr());
    return Gradients{dx};
  });
}

}  // namespace strain::ops
