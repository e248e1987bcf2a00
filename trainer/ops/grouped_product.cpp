#include "trainer/ops/grouped_product.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/where.h>

#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/cpu/widened_product.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/private_operators.h"
#include "trainer/ops/product.h"
#include "trainer/ops/thin_product.h"

namespace strain::ops {
namespace {

// A library's fp32 GEMM is faster than ours once the average group has this many multiplications. Below
// that, it loses more on packing and on starting its threads for each group.
constexpr int64_t kLeastForLibrary = int64_t{1} << 28;

// Returns whether all groups go to our own CPU kernel at once. It uses no bf16 instructions.
bool suits_own_kernel(const at::Tensor& x, int64_t outputs, const Groups& groups) {
  if (!x.is_cpu()) return false;
  if (x.scalar_type() == at::kFloat) return x.numel() * outputs / groups.count() < kLeastForLibrary;
  return x.scalar_type() == at::kHalf || !cpu::has_bf16_products();
}

at::Tensor rows_in(const at::Tensor& x, const Groups& groups, int64_t group) {
  return x.narrow(0, groups.first(group), groups.size(group));
}

// Returns the address of x[index].
void* address_at(const at::Tensor& x, int64_t index) {
  return static_cast<std::byte*>(x.data_ptr()) + index * x.stride(0) * x.element_size();
}

void multiply_groups_on_cpu(const at::Tensor& out, const at::Tensor& x, const at::Tensor& matrices,
                            const Groups& groups, bool adds) {
  TORCH_INTERNAL_ASSERT(x.is_contiguous() && out.is_contiguous() && matrices.size(2) == x.size(1) &&
                        matrices.scalar_type() == x.scalar_type());
  std::vector<cpu::WidenedProduct> products;
  products.reserve(groups.count());
  for (int64_t group = 0; group < groups.count(); ++group) {
    products.push_back({.rows = groups.size(group),
                        .columns = out.size(1),
                        .depth = x.size(1),
                        .dtype = dtype_of(x.scalar_type()),
                        .a = {address_at(x, groups.first(group)), x.size(1), 1},
                        .b = {address_at(matrices, group), matrices.stride(2), matrices.stride(1)},
                        .bias = nullptr,
                        .out = address_at(out, groups.first(group)),
                        .out_stride = out.size(1),
                        .out_dtype = dtype_of(out.scalar_type()),
                        .adds = adds});
  }
  cpu::multiply_widened(products);
}

void add_gradients_on_cpu(const Weight& weight, const at::Tensor& dy, const at::Tensor& x,
                          const Groups& groups) {
  TORCH_INTERNAL_ASSERT(x.is_contiguous() && dy.is_contiguous() && dy.scalar_type() == x.scalar_type());
  std::vector<cpu::WidenedProduct> products;
  for (int64_t group = 0; group < groups.count(); ++group) {
    if (groups.size(group) == 0) continue;
    products.push_back({.rows = dy.size(1),
                        .columns = x.size(1),
                        .depth = groups.size(group),
                        .dtype = dtype_of(x.scalar_type()),
                        .a = {address_at(dy, groups.first(group)), 1, dy.size(1)},
                        .b = {address_at(x, groups.first(group)), x.size(1), 1},
                        .bias = nullptr,
                        .out = address_at(weight.grad, group),
                        .out_stride = x.size(1),
                        .out_dtype = dtype_of(weight.grad.scalar_type()),
                        .adds = weight.accumulates});
  }
  cpu::multiply_widened(products);
}

// ATen's grouped GEMM can neither add to a tensor nor write to one, so its result is copied. CUTLASS does not
// document what it stores for a product of depth 0, so an empty group's is not used.
void add_gradients_on_gpu(const Weight& weight, const at::Tensor& dy, const at::Tensor& x,
                          const Groups& groups) {
  const at::Tensor& ends = groups.ends();
  const at::Tensor is_empty = ends.diff(1, 0, ends.new_zeros({1})).eq(0).view({-1, 1, 1});
  at::Tensor grad = weight.grad, terms = grouped_gemm(dy.t(), x, ends);
  weight.accumulates ? grad.add_(terms.masked_fill_(is_empty, 0))
                     : at::where_out(grad, is_empty, terms.new_zeros({}), terms);
}

}  // namespace

Groups::Groups(at::Tensor ends, at::ScalarType type) : ends_(std::move(ends)) {
  if (ends_.is_cuda() && grouped_gemm_serves(type, count())) return;
  const at::Tensor on_host = ends_.cpu();
  bounds_.resize(count() + 1);
  std::copy_n(on_host.const_data_ptr<int32_t>(), count(), bounds_.begin() + 1);
}

at::Tensor grouped_product(const at::Tensor& x, const at::Tensor& matrices, const Groups& groups) {
  const at::NoGradGuard no_grad;
  if (!groups.are_known_to_host()) return grouped_gemm(x, matrices.mT(), groups.ends());
  const at::Tensor typical_group = x.slice(0, 0, x.size(0) / groups.count() + 2);
  if (!suits_own_kernel(x, matrices.size(1), groups) || suits_thin_product(typical_group, matrices[0].t()))
    return product_by_group(
        x, matrices.size(1), [&](int64_t group) { return matrices[group]; }, groups);
  at::Tensor out = x.new_empty({x.size(0), matrices.size(1)});
  multiply_groups_on_cpu(out, x, matrices, groups, /*adds=*/false);
  return out;
}

void add_grouped_product(const at::Tensor& out, const at::Tensor& x, const at::Tensor& matrices,
                         const Groups& groups) {
  const at::NoGradGuard no_grad;
  if (suits_own_kernel(x, out.size(1), groups))
    return multiply_groups_on_cpu(out, x, matrices, groups, /*adds=*/true);
  out.add_(grouped_product(x, matrices, groups));
}

void add_grouped_gradient(const Weight& weight, const at::Tensor& dy, const at::Tensor& x,
                          const Groups& groups) {
  if (!weight.grad.defined()) return;
  const at::NoGradGuard no_grad;
  if (!weight.grad.is_contiguous()) {
    TORCH_INTERNAL_ASSERT(weight.grad.mT().is_contiguous());
    return add_grouped_gradient({.grad = weight.grad.mT(), .accumulates = weight.accumulates}, x, dy, groups);
  }
  if (!groups.are_known_to_host()) return add_gradients_on_gpu(weight, dy, x, groups);
  if (suits_own_kernel(x, dy.size(1), groups)) return add_gradients_on_cpu(weight, dy, x, groups);
  for (int64_t group = 0; group < groups.count(); ++group) {
    if (groups.size(group) == 0) continue;
    add_weight_gradient({.grad = weight.grad[group], .accumulates = weight.accumulates},
                        rows_in(dy, groups, group), rows_in(x, groups, group));
  }
}

at::Tensor product_by_group(const at::Tensor& x, int64_t outputs,
                            const std::function<at::Tensor(int64_t)>& matrix_of, const Groups& groups) {
  const at::NoGradGuard no_grad;
  at::Tensor out = x.new_empty({x.size(0), outputs});
  for (int64_t group = 0; group < groups.count(); ++group) {
    if (groups.size(group) == 0) continue;
    const at::Tensor a = rows_in(x, groups, group), b = matrix_of(group).t(),
                     to = rows_in(out, groups, group);
    suits_thin_product(a, b) ? void(to.copy_(thin_product(a, b, {}))) : write_product(to, a, b);
  }
  return out;
}

}  // namespace strain::ops
