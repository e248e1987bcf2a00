#include "trainer/ops/private_operators.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_grouped_mm.h>

namespace strain::ops {
namespace {

bool flash_allowed = false;
bool grouped_gemm_allowed = false;

// Wider heads lack a backward kernel on some GPUs.
constexpr int64_t kWidestHead = 192;

}  // namespace

void allow_flash_attention(bool allowed) { flash_allowed = allowed; }

bool flash_serves(at::ScalarType type, int64_t head_width) {
  return flash_allowed && (type == at::kBFloat16 || type == at::kHalf) && head_width % 8 == 0 &&
         head_width <= kWidestHead;
}

at::Tensor flash_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                           const AttentionShape& shape) {
  const Sequences& sequences = *shape.queries;
  const bool windowed = shape.window > 0 && shape.window < sequences.longest();
  const auto window_side = [&](int64_t keys_on_side) {
    return windowed ? std::optional(keys_on_side) : std::nullopt;
  };
  return std::get<0>(at::_flash_attention_forward(
      queries, keys, values, sequences.bounds(), sequences.bounds(), sequences.longest(), sequences.longest(),
      shape.dropout.rate, shape.causal, /*return_debug_mask=*/false, shape.scale,
      window_side(shape.window - 1), window_side(0)));
}

at::Tensor flash_attention_to_cache(const at::Tensor& queries, const at::Tensor& keys,
                                    const at::Tensor& values, const AttentionShape& shape,
                                    const at::Tensor& starts, const at::Tensor& used) {
  const bool windowed = shape.window > 0 && shape.window < shape.keys->longest();
  return std::get<0>(at::_flash_attention_forward(
      queries, keys, values, shape.queries->bounds(), starts, shape.queries->longest(), shape.keys->longest(),
      /*dropout_p=*/0, /*is_causal=*/true, /*return_debug_mask=*/false, shape.scale,
      windowed ? std::optional(shape.window - 1) : std::nullopt,
      windowed ? std::optional<int64_t>(0) : std::nullopt, used));
}

void allow_grouped_gemm(bool allowed) { grouped_gemm_allowed = allowed; }

bool grouped_gemm_serves(at::ScalarType type, int64_t groups) {
  return grouped_gemm_allowed && type == at::kBFloat16 && groups < 1024;
}

at::Tensor grouped_gemm(const at::Tensor& a, const at::Tensor& b, const at::Tensor& ends) {
  return at::_grouped_mm(a, b, ends);
}

at::Tensor onednn_product(const at::Tensor& a, const at::Tensor& b) {
  static const auto linear = c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_linear_pointwise", "");
  // The last four arguments ask for no bias and no fused activation.
  torch::jit::Stack stack{a, b.t(), c10::IValue(), "none", c10::List<std::optional<at::Scalar>>(), ""};
  linear.callBoxed(stack);
  return stack.front().toTensor();
}

}  // namespace strain::ops
