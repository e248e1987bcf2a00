#include "trainer/ops/thin_product.h"

#include <utility>

#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/cpu/thin_product.h"
#include "trainer/ops/dtype.h"

namespace strain::ops {
namespace {

thread_local bool has_thin_products = false;

// With more rows than this, the time that a library takes to pack the weights no longer matters.
constexpr int64_t kMostThinRows = 64;

}  // namespace

ThinProducts::ThinProducts() : was_enabled_(std::exchange(has_thin_products, true)) {}
ThinProducts::~ThinProducts() { has_thin_products = was_enabled_; }

// A library needs no packing for a single fp32 row, and is faster if the processor has bf16 instructions.
bool suits_thin_product(const at::Tensor& a, const at::Tensor& b) {
  if (!has_thin_products || !a.is_cpu() || a.size(0) > kMostThinRows || a.numel() == 0) return false;
  const at::ScalarType type = a.scalar_type();
  return b.scalar_type() == type && b.size(0) == a.size(1) && b.stride(0) == 1 && b.stride(1) == b.size(0) &&
         ((type == at::kFloat && a.size(0) > 1) || type == at::kHalf ||
          (type == at::kBFloat16 && !cpu::has_bf16_products()));
}

at::Tensor thin_product(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias) {
  const at::Tensor x = a.contiguous(), row = bias.defined() ? bias.to(a.scalar_type()).contiguous() : bias;
  at::Tensor out = a.new_empty({a.size(0), b.size(1)});
  cpu::multiply_thin({.rows = a.size(0),
                      .columns = b.size(1),
                      .depth = a.size(1),
                      .dtype = dtype_of(a.scalar_type()),
                      .x = x.const_data_ptr(),
                      .weights = b.const_data_ptr(),
                      .bias = row.defined() ? row.const_data_ptr() : nullptr,
                      .out = out.data_ptr()});
  return out;
}

}  // namespace strain::ops
