#include "trainer/ops/product.h"

#include <ATen/Context.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/add.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/sum.h>

#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/cpu/shard.h"
#include "trainer/kernels/cpu/widened_product.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/private_operators.h"
#include "trainer/ops/thin_product.h"
#include "trainer/ops/uncleared.h"

namespace strain::ops {
namespace {

// oneDNN compiles code for each shape, which does not pay off for fewer multiplications than this.
constexpr int64_t kLeastForOneDnn = int64_t{1} << 26;

// oneDNN gains nothing if a dimension is larger than this, as a vocabulary is.
constexpr int64_t kLongestForOneDnn = 1 << 14;

// A gradient is computed in parts of this size, so that each is still in the CPU cache when it is added to
// the sum.
constexpr int64_t kTermNumel = int64_t{1} << 21;

// On a processor without bf16 instructions, widening to fp32 is about three times faster than the library's
// emulation. Only the order of the sums differs. fp16 is always widened.
bool is_widened(at::ScalarType type) {
  return type == at::kHalf || (type == at::kBFloat16 && !cpu::has_bf16_products());
}

bool is_widened(const at::Tensor& operand) { return operand.is_cpu() && is_widened(operand.scalar_type()); }

void multiply_widened(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias,
                      bool adds) {
  TORCH_CHECK(a.size(1) == b.size(0) && out.size(0) == a.size(0) && out.size(1) == b.size(1) &&
                  (out.stride(1) == 1 || out.size(1) == 1) && b.scalar_type() == a.scalar_type(),
              "the operands of a product do not match");
  const auto dense = [](const at::Tensor& matrix) {
    return matrix.stride(0) == 1 || matrix.stride(1) == 1 ? matrix : matrix.contiguous();
  };
  const at::Tensor left = dense(a), right = dense(b);
  const at::Tensor row = bias.defined() ? bias.to(a.scalar_type()).contiguous() : bias;
  cpu::multiply_widened({.rows = a.size(0),
                         .columns = b.size(1),
                         .depth = a.size(1),
                         .dtype = dtype_of(a.scalar_type()),
                         .a = {left.const_data_ptr(), left.stride(0), left.stride(1)},
                         .b = {right.const_data_ptr(), right.stride(0), right.stride(1)},
                         .bias = row.defined() ? row.const_data_ptr() : nullptr,
                         .out = out.data_ptr(),
                         .out_stride = out.stride(0),
                         .out_dtype = dtype_of(out.scalar_type()),
                         .adds = adds});
}

bool prefers_onednn() {
  static const bool faster = cpu::is_slow_under_mkl() && at::hasMKLDNN();
  return faster;
}

bool suits_onednn(const at::Tensor& a, const at::Tensor& b) {
  return prefers_onednn() && a.is_cpu() && a.scalar_type() == at::kFloat &&
         a.is_non_overlapping_and_dense() && b.is_non_overlapping_and_dense() &&
         a.numel() * b.size(1) >= kLeastForOneDnn &&
         std::max({a.size(0), a.size(1), b.size(1)}) <= kLongestForOneDnn;
}

// Computes out = a b + addend, all in one type. The addend is undefined, a row, or `out` itself.
void multiply(at::Tensor& out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& addend) {
  if (suits_onednn(a, b)) {
    addend.defined() ? at::add_out(out, addend, onednn_product(a, b)) : out.copy_(onednn_product(a, b));
  } else {
    addend.defined() ? at::addmm_out(out, addend, a, b) : at::mm_out(out, a, b);
  }
}

// Adds the product of 16-bit operands to an fp32 sum. No CPU library does that in one call.
void add_product_on_cpu(const at::Tensor& sum, const at::Tensor& a, const at::Tensor& b) {
  const int64_t rows = std::max<int64_t>(kTermNumel / sum.size(1), 256);
  for (int64_t first = 0; first < sum.size(0); first += rows) {
    const at::Tensor term = at::mm(a.slice(0, first, first + rows), b);
    cpu::accumulate(sum[first].data_ptr<float>(), term.data_ptr(), dtype_of(term.scalar_type()), term.numel(),
                    /*restart=*/false);
  }
}

}  // namespace

at::Tensor product(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias) {
  const at::NoGradGuard no_grad;
  if (suits_thin_product(a, b)) return thin_product(a, b, bias);
  if (!is_widened(a) && !suits_onednn(a, b)) return bias.defined() ? at::addmm(bias, a, b) : at::mm(a, b);
  at::Tensor out = a.new_empty({a.size(0), b.size(1)});
  write_product(out, a, b, bias);
  return out;
}

void write_product(at::Tensor out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias) {
  const at::NoGradGuard no_grad;
  is_widened(a) ? multiply_widened(out, a, b, bias, /*adds=*/false) : multiply(out, a, b, bias);
}

void write_scaled_product(at::Tensor out, const at::Tensor& a, const at::Tensor& b, float scale) {
  const at::NoGradGuard no_grad;
  if (!is_widened(a)) return void(at::addmm_out(out, out, a, b, /*beta=*/0, scale));
  multiply_widened(out, a, b, {}, /*adds=*/false);
  out.mul_(scale);
}

void add_product(at::Tensor out, const at::Tensor& a, const at::Tensor& b) {
  const at::NoGradGuard no_grad;
  is_widened(a) ? multiply_widened(out, a, b, {}, /*adds=*/true) : void(at::addmm_out(out, out, a, b));
}

void add_weight_gradient(const Weight& weight, const at::Tensor& dy, const at::Tensor& x) {
  if (!weight.grad.defined()) return;
  if (!weight.grad.is_contiguous()) return add_weight_gradient(weight.transposed(), x, dy);
  const at::NoGradGuard no_grad;
  at::Tensor grad = weight.grad;
  if (x.size(0) <= 1 || (weight.accumulates && x.is_cpu())) prepare_to_add(grad);
  const bool overwrites = must_overwrite(grad);
  // One token gives an outer product. ATen would hand it to cuBLAS as a misaligned GEMM, with rows of
  // length 1.
  if (x.is_cuda() && x.size(0) == 1) return void(grad.addcmul_(dy.t(), x));
  if (!weight.accumulates || (overwrites && grad.scalar_type() == x.scalar_type()))
    return write_product(grad, dy.t(), x);
  if (is_widened(x)) return multiply_widened(grad, dy.t(), x, {}, /*adds=*/true);
  if (grad.scalar_type() == x.scalar_type()) return multiply(grad, dy.t(), x, grad);
  if (grad.is_cpu()) return add_product_on_cpu(grad, dy.t(), x);
  at::addmm_out(grad, grad, dy.t(), x, at::kFloat, /*beta=*/overwrites ? 0 : 1);
}

void add_bias_gradient(const Weight& bias, const at::Tensor& dy) {
  if (!bias.grad.defined()) return;
  const at::NoGradGuard no_grad;
  at::Tensor grad = bias.grad;
  bias.accumulates ? grad.add_(dy.sum(0)) : at::sum_out(grad, dy, 0);
}

double product_scratch_bytes(double rows, double depth, double columns, at::ScalarType type) {
  // The libraries use this for packed operands and for code that small GEMMs never touch. It was measured on
  // one thread.
  constexpr double kLibraryBytes = 14 << 20, kWidenedBytes = 1 << 20;
  if (rows * depth * columns < kLeastForOneDnn) return 0;
  if (is_widened(type)) return kWidenedBytes;
  return (prefers_onednn() && type == at::kFloat ? 2 : 1) * kLibraryBytes;
}

}  // namespace strain::ops
