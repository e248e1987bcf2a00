// Defines the CUDA operators whose values the same operator on the CPU cannot give.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/_grouped_mm.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randperm.h>

#include <array>
#include <cfloat>
#include <map>
#include <random>

#include "tests/gpu/stand_in/computing/aten/attention.h"
#include "tests/gpu/stand_in/computing/aten/call.h"
#include "tests/gpu/stand_in/computing/scheduler.h"
#include "tests/gpu/stand_in/model.h"

namespace stand_in {
namespace {

using at::Tensor;

// Returns the named argument as [rows, the normalized elements].
Tensor as_rows(const Call& call, std::string_view name) {
  return call.tensor(name).reshape({-1, c10::multiply_integers(call["normalized_shape"].toIntVector())});
}

Tensor times_weight(const Call& call, const Tensor& rows) {
  const Tensor weight = call.tensor("weight");
  return weight.defined() ? rows * weight.flatten() : rows;
}

Stack rms_norm(const Call& call) {
  const Tensor x = as_rows(call, "input");
  const double epsilon = call["eps"].toOptional<double>().value_or(FLT_EPSILON);
  const Tensor inverse = (x.square().mean(1, true) + epsilon).rsqrt();
  return {times_weight(call, x * inverse), inverse};
}

Stack rms_norm_backward(const Call& call) {
  const Tensor inverse = call.tensor("rstd").reshape({-1, 1}), unit = as_rows(call, "input") * inverse;
  const Tensor dy = as_rows(call, "grad_out"), d_unit = times_weight(call, dy);
  return {(d_unit - unit * (d_unit * unit).mean(1, true)) * inverse, (dy * unit).sum(0)};
}

// Adds the product of two 16-bit matrices to an fp32 matrix.
Stack add_wide_product(const Call& call) {
  call.tensor("out").copy_(call.tensor("self").addmm(call.tensor("mat1"), call.tensor("mat2"),
                                                     call["beta"].toScalar(), call["alpha"].toScalar()));
  return {};
}

// The same for a batch of matrices.
Stack add_wide_products(const Call& call) {
  call.tensor("out").copy_(call.tensor("self").baddbmm(call.tensor("batch1"), call.tensor("batch2"),
                                                       call["beta"].toScalar(), call["alpha"].toScalar()));
  return {};
}

// The CPU's operators do not support `half_to_float`. It is not needed, since the input is already fp32.
Stack softmax(const Call& call) { return {call.tensor("self").softmax(call["dim"].toInt())}; }
Stack log_softmax(const Call& call) { return {call.tensor("self").log_softmax(call["dim"].toInt())}; }

Stack softmax_backward(const Call& call) {
  const Tensor y = call.tensor("output"), dy = call.tensor("grad_output");
  return {(dy - (dy * y).sum(call["dim"].toInt(), true)) * y};
}

Stack index_add(const Call& call) {
  const int64_t axis = call["dim"].toInt();
  const Tensor index = call.tensor("index"), order = call.order_of_sum(index.numel());
  call.tensor("self").index_add_(axis, index.index_select(0, order),
                                 call.tensor("source").index_select(axis, order), call["alpha"].toScalar());
  return {};
}

// The CPU's operator takes no generator, and so would ignore the GPU's seed.
Stack dropout(const Call& call) {
  const Tensor x = call.tensor("input");
  const double rate = call["p"].toDouble();
  const Tensor kept = at::rand(x.sizes(), call.random.host_generator()) >= rate;
  return {x * kept / (1 - rate), kept};
}

// The CPU's operator gives the values. This adds the assertions that the bf16 kernel makes on the device.
Stack grouped_product(const Call& call) {
  const Tensor a = call.tensor("self"), b = call.tensor("mat2"), ends = call.tensor("offs");
  if (!ends.defined()) return {at::_grouped_mm(a, b)};
  const Tensor sizes = ends.diff(1, 0, ends.new_zeros({1}));
  TORCH_CHECK(sizes.min().item<int>() >= 0, "a group ends before it begins");
  TORCH_CHECK(ends[-1].item<int>() <= (a.dim() == 3 ? b.size(1) : a.size(b.dim() == 3 ? 0 : 1)),
              "the groups end beyond the matrix");
  const bool splits_contiguous_dimension =
      a.dim() == 3 || (b.dim() == 3 ? a.stride(1) != 1 : a.stride(1) == 1 || b.stride(1) != 1);
  if (call.precision == at::kBFloat16 && model().capability >= 90 && splits_contiguous_dimension) {
    TORCH_CHECK(sizes.slice(0, 0, -1).remainder(8).eq(0).all().item<bool>(),
                "a group is not aligned to 16 bytes");
    TORCH_CHECK(a.dim() == 3 || b.dim() == 3 || sizes.min().item<int>() > 0, "a group is empty");
  }
  return {at::_grouped_mm(a, b, ends)};
}

const std::map<std::string, Definition> kDefinitions{
    {"aten::_efficient_attention_backward", efficient_attention_backward},
    {"aten::_efficient_attention_forward", efficient_attention},
    {"aten::_flash_attention_backward", flash_attention_backward},
    {"aten::_flash_attention_forward", flash_attention},
    {"aten::_fused_rms_norm", rms_norm},
    {"aten::_fused_rms_norm_backward", rms_norm_backward},
    {"aten::_grouped_mm", grouped_product},
    {"aten::_log_softmax", log_softmax},
    {"aten::_softmax", softmax},
    {"aten::_softmax_backward_data", softmax_backward},
    {"aten::addmm.dtype_out", add_wide_product},
    {"aten::baddbmm.dtype_out", add_wide_products},
    {"aten::index_add_", index_add},
    {"aten::native_dropout", dropout},
};

}  // namespace

at::Generator RandomState::host_generator() const {
  // The host's generator uses only the low 32 bits of its seed.
  std::seed_seq mixer{seed, seed >> 32, offset};
  std::array<uint32_t, 1> mixed{};
  mixer.generate(mixed.begin(), mixed.end());
  return at::detail::createCPUGenerator(mixed[0]);
}

Tensor Call::order_of_sum(int64_t count) const {
  return deterministic ? at::arange(count) : at::randperm(count, at::detail::createCPUGenerator(chance()));
}

Definition definition_of(const std::string& name) {
  const auto found = kDefinitions.find(name);
  return found == kDefinitions.end() ? nullptr : found->second;
}

}  // namespace stand_in
