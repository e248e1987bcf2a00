#include "trainer/ops/layers.h"

#include <ATen/core/grad_mode.h>

#include "trainer/kernels/cpu/norm.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/dispatch.h"
#include "trainer/ops/elementwise.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/product.h"
#include "trainer/ops/residual_norm.h"
#include "trainer/ops/uncleared.h"

namespace strain::ops {
namespace {

using Gradients = std::vector<at::Tensor>;

at::Tensor same_shape(const at::Tensor& x) { return x.new_empty(x.sizes()); }

at::Tensor normalize(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon,
                     float offset) {
  const at::Tensor y = same_shape(x);
  const cpu::Norm norm{address(weight.value), address(bias.value), epsilon, offset};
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

at::Tensor rotated(const at::Tensor& x, const at::Tensor& cos_sin, int64_t heads, int64_t head_width,
                   bool backward) {
  const at::NoGradGuard no_grad;
  if (!is_fused(Kernel::kRotation)) return plain::rotated(x, cos_sin, heads, head_width, backward);
  at::Tensor y = same_shape(x);
  const float* cosines = cos_sin.const_data_ptr<float>();
  run_on_device_of(
      x, Rotate{rows_of(x), x.data_ptr(), heads, cos_sin.size(2), cosines, cosines + cos_sin.stride(0),
                backward, y.data_ptr(), head_width - 2 * cos_sin.size(2)});
  return y;
}

}  // namespace

at::Tensor embed(const Weight& table, const at::Tensor& ids, at::ScalarType type,
                 std::optional<int64_t> padding) {
  const Weight rows = table.unpadded();
  return with_backward(rows.value.index_select(0, ids).to(type), {}, [=](const at::Tensor& dy) {
    if (!rows.grad.defined()) return Gradients();
    const at::Tensor counted = padding ? dy.masked_fill(ids.eq(*padding).unsqueeze(1), 0) : dy;
    prepare_to_add(rows.grad);
    rows.grad.index_add_(0, ids, counted.to(at::kFloat));
    return Gradients();
  });
}

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon, float offset) {
  if (offset != 0 && x.is_cuda() && is_fused(Kernel::kNorm))
    return add_and_norm(x, {}, weight, epsilon, offset).normed;
  return has_fused_norm(x) ? normalize(x, weight.unpadded(), {}, epsilon, offset)
                           : plain::rms_norm(x, weight, epsilon, offset);
}

at::Tensor layer_norm(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon) {
  return has_fused_norm(x) ? normalize(x, weight.unpadded(), bias.unpadded(), epsilon, /*offset=*/0)
                           : plain::layer_norm(x, weight, bias, epsilon);
}

at::Tensor rotate(const at::Tensor& x, const at::Tensor& cos_sin, int64_t heads,
                  std::optional<int64_t> head_width) {
  const int64_t width = head_width.value_or(2 * cos_sin.size(2));
  return with_backward(rotated(x, cos_sin, heads, width, false), x, [=](const at::Tensor& dy) {
    return Gradients{rotated(dy, cos_sin, heads, width, true)};
  });
}

at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual) {
  if (is_placeholder(x) && residual.defined() && (dropout.rate == 0 || is_fused(Kernel::kDropout))) {
    return with_backward(placeholder(x, x.size(1)), {x, residual}, [dropout](const at::Tensor& dy) {
      return Gradients{dropout.rate == 0 ? dy : dropped(dy, dropout), dy};
    });
  }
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

}  // namespace strain::ops
