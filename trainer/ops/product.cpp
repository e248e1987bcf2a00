#include "trainer/ops/product.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/cpu/shard.h"
#include "trainer/ops/dtype.h"

namespace strain::ops {
namespace {

bool widening = !cpu::has_bf16_products();

bool is_widened(const at::Tensor& operand) {
  const at::ScalarType type = operand.scalar_type();
  return operand.is_cpu() && (type == at::kHalf || (widening && type == at::kBFloat16));
}

// In fp32 if the operands were widened, and otherwise in their type.
at::Tensor unrounded_product(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias = {}) {
  const at::ScalarType type = is_widened(a) ? at::kFloat : a.scalar_type();
  return bias.defined() ? at::addmm(bias.to(type), a.to(type), b.to(type)) : at::mm(a.to(type), b.to(type));
}

}  // namespace

at::Tensor product(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias) {
  const at::NoGradGuard no_grad;
  return unrounded_product(a, b, bias).to(a.scalar_type());
}

void add_weight_gradient(const Weight& weight, const at::Tensor& dy, const at::Tensor& x) {
  if (!weight.grad.defined()) return;
  if (!weight.grad.is_contiguous()) return add_weight_gradient(weight.transposed(), x, dy);
  const at::NoGradGuard no_grad;
  at::Tensor grad = weight.grad;
  if (grad.scalar_type() == x.scalar_type() && !is_widened(x)) {
    weight.sums ? grad.addmm_(dy.t(), x) : at::mm_out(grad, dy.t(), x);
    return;
  }
  const at::Tensor term = unrounded_product(dy.t(), x);
  if (!weight.sums) {
    grad.copy_(term);
  } else if (grad.is_cpu()) {
    // ATen would first make an fp32 copy of the term.
    cpu::accumulate(grad.data_ptr<float>(), term.data_ptr(), dtype_of(term.scalar_type()), term.numel(),
                    false);
  } else {
    grad.add_(term);
  }
}

void add_bias_gradient(const Weight& bias, const at::Tensor& dy) {
  const at::NoGradGuard no_grad;
  if (bias.grad.defined()) bias.grad.add_(dy.sum(0));
}

void widen_bf16_products(bool widen) { widening = widen; }

}  // namespace strain::ops
