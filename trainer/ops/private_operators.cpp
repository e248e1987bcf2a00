#include "trainer/ops/private_operators.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_flash_attention_forward.h>

namespace strain::ops {
namespace {

bool has_kernel = false;

// Wider heads lack a backward kernel on some GPUs.
constexpr int64_t kWidestHead = 192;

}  // namespace

void allow_flash_attention(bool allowed) { has_kernel = allowed; }

bool flash_serves(at::ScalarType type, int64_t head_width) {
  return has_kernel && (type == at::kBFloat16 || type == at::kHalf) && head_width % 8 == 0 &&
         head_width <= kWidestHead;
}

at::Tensor flash_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                           const AttentionShape& shape) {
  const Sequences& sequences = *shape.queries;
  const bool windowed = shape.window > 0 && shape.window < sequences.longest();
  const auto reach = [&](int64_t keys_aside) { return windowed ? std::optional(keys_aside) : std::nullopt; };
  return std::get<0>(at::_flash_attention_forward(
      queries, keys, values, sequences.bounds(), sequences.bounds(), sequences.longest(), sequences.longest(),
      shape.dropout.rate, shape.causal, /*return_debug_mask=*/false, shape.scale, reach(shape.window - 1),
      reach(0)));
}

at::Tensor onednn_product(const at::Tensor& a, const at::Tensor& b) {
  static const auto linear = c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_linear_pointwise", "");
  // No bias, and no function after it.
  torch::jit::Stack stack{a, b.t(), c10::IValue(), "none", c10::List<std::optional<at::Scalar>>(), ""};
  linear.callBoxed(stack);
  return stack.front().toTensor();
}

}  // namespace strain::ops
