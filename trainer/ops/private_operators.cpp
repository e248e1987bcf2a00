#include "trainer/ops/private_operators.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_grouped_mm.h>

namespace strain::ops {
namespace {

bool flash_allowed = false;
bool grouped_gemm_allowed = false;

// Returns nothing if the window hides no key, since the kernels are faster without one.
std::optional<int64_t> binding_window(const AttentionShape& shape) {
  return shape.window > 0 && shape.window < shape.keys->longest() ? std::optional(shape.window)
                                                                  : std::nullopt;
}

// How many keys before and after its own position a query sees, as the flash kernel takes them.
struct WindowSides {
  std::optional<int64_t> left, right;
};

WindowSides window_sides(const AttentionShape& shape) {
  if (!binding_window(shape)) return {};
  return {shape.window - 1, shape.causal ? 0 : shape.window - 1};
}

// The memory-efficient kernel takes packed sequences as a batch of one, with keys and values for each head.
Heads as_efficient_batch(const Heads& in, int64_t group) {
  const auto repeated = [&](const at::Tensor& rows) {
    return rows.unsqueeze(2).expand({-1, -1, group, -1}).flatten(1, 2).unsqueeze(0);
  };
  return {in.queries.unsqueeze(0), repeated(in.keys), repeated(in.values)};
}

int64_t efficient_mask_type(const AttentionShape& shape) { return shape.causal ? 1 : 0; }

}  // namespace

void allow_flash_attention(bool allowed) { flash_allowed = allowed; }
bool has_flash_attention() { return flash_allowed; }

Attended flash_attention(const Heads& in, const AttentionShape& shape) {
  const Sequences& sequences = *shape.queries;
  const WindowSides window = window_sides(shape);
  const auto [out, log_sums, state, unused, debug_mask] =
      at::_flash_attention_forward(in.queries, in.keys, in.values, sequences.bounds(), sequences.bounds(),
                                   sequences.longest(), sequences.longest(), shape.dropout.rate, shape.causal,
                                   /*return_debug_mask=*/false, shape.scale, window.left, window.right);
  return {out, log_sums, {state, unused}};
}

Heads flash_attention_backward(const Heads& in, const AttentionShape& shape, const Attended& result,
                               const at::Tensor& dout) {
  const Sequences& sequences = *shape.queries;
  const WindowSides window = window_sides(shape);
  const auto [queries, keys, values] = at::_flash_attention_backward(
      dout, in.queries, in.keys, in.values, result.out, result.log_sums, sequences.bounds(),
      sequences.bounds(), sequences.longest(), sequences.longest(), shape.dropout.rate, shape.causal,
      result.random_state[0], result.random_state[1], shape.scale, window.left, window.right);
  return {queries, keys, values};
}

Attended efficient_attention(const Heads& in, const AttentionShape& shape) {
  const Sequences& sequences = *shape.queries;
  const Heads batch = as_efficient_batch(in, shape.group);
  const auto [out, log_sums, seed, offset, longest_queries, longest_keys] = at::_efficient_attention_forward(
      batch.queries, batch.keys, batch.values, /*bias=*/std::nullopt, sequences.bounds(), sequences.bounds(),
      sequences.longest(), sequences.longest(), /*dropout_p=*/0, efficient_mask_type(shape),
      /*compute_log_sumexp=*/true, shape.scale, /*seqlen_k=*/std::nullopt, binding_window(shape));
  return {out.squeeze(0), log_sums, {seed, offset}};
}

// Autograd's own formula for the forward operator would leave out the window.
Heads efficient_attention_backward(const Heads& in, const AttentionShape& shape, const Attended& result,
                                   const at::Tensor& dout) {
  const Sequences& sequences = *shape.queries;
  const Heads batch = as_efficient_batch(in, shape.group);
  const auto [queries, keys, values, bias] = at::_efficient_attention_backward(
      dout.unsqueeze(0), batch.queries, batch.keys, batch.values, /*bias=*/std::nullopt,
      result.out.unsqueeze(0), sequences.bounds(), sequences.bounds(), sequences.longest(),
      sequences.longest(), result.log_sums,
      /*dropout_p=*/0, result.random_state[0], result.random_state[1], efficient_mask_type(shape),
      /*bias_requires_grad=*/false, shape.scale, /*num_splits_key=*/std::nullopt, binding_window(shape));
  const auto over_group = [&](const at::Tensor& each) {
    return shape.group == 1 ? each.squeeze(0) : each.squeeze(0).unflatten(1, {-1, shape.group}).sum(2);
  };
  return {queries.squeeze(0), over_group(keys), over_group(values)};
}

Attended flash_attention_to_cache(const Heads& in, const AttentionShape& shape, const at::Tensor& starts,
                                  const at::Tensor& used) {
  const WindowSides window = window_sides(shape);
  const auto [out, log_sums, state, unused, debug_mask] =
      at::_flash_attention_forward(in.queries, in.keys, in.values, shape.queries->bounds(), starts,
                                   shape.queries->longest(), shape.keys->longest(),
                                   /*dropout_p=*/0, /*is_causal=*/true, /*return_debug_mask=*/false,
                                   shape.scale, window.left, window.right, used);
  return {out, log_sums};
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
