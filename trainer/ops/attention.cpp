#include "trainer/ops/attention.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>

#include "trainer/kernels/cpu/attention.h"
#include "trainer/kernels/switches.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/plain.h"

namespace strain::ops {
namespace {

bool is_tiled(const at::Tensor& x) { return x.is_cpu() && is_fused(Kernel::kAttention); }

cpu::HeadRows head_rows(const at::Tensor& matrix) { return {matrix.data_ptr(), matrix.stride(0)}; }

// The CPU kernel knows only bias tables, so ALiBi's slopes are expanded into one.
at::Tensor bias_table(const AttentionInputs& inputs, const AttentionShape& shape) {
  if (!inputs.slopes.defined()) return inputs.bias;
  const int64_t radius = shape.keys->longest() - 1;
  return inputs.slopes.outer(at::arange(-radius, radius + 1, at::kFloat));
}

cpu::Attention describe(const AttentionInputs& inputs, const AttentionShape& shape, const at::Tensor& bias) {
  const at::NoGradGuard no_grad;
  const std::vector<at::Tensor> parts = inputs.split(shape.group);
  return {.dtype = dtype_of(inputs.queries.scalar_type()),
          .heads = shape.heads,
          .key_heads = shape.heads / shape.group,
          .head_width = parts[0].size(1) / shape.heads,
          .query_starts = shape.queries->starts(),
          .key_starts = shape.keys->starts(),
          .queries = head_rows(parts[0]),
          .keys = head_rows(parts[1]),
          .values = head_rows(parts[2]),
          .scale = shape.scale,
          .causal = shape.causal,
          .window = shape.window,
          .bias = bias.defined() ? bias.data_ptr<float>() : nullptr,
          .bias_radius = bias.defined() ? bias.size(1) / 2 : 0,
          .dropout = shape.dropout};
}

std::vector<at::Tensor> defined_tensors(const AttentionInputs& inputs) {
  std::vector<at::Tensor> tensors{inputs.queries, inputs.keys_values, inputs.bias};
  std::erase_if(tensors, [](const at::Tensor& tensor) { return !tensor.defined(); });
  return tensors;
}

std::vector<at::Tensor> backward(const AttentionInputs& inputs, const AttentionShape& shape,
                                 const at::Tensor& dout) {
  const at::Tensor &queries = inputs.queries, &keys_values = inputs.keys_values, &bias = inputs.bias;
  AttentionInputs gradients{queries.new_empty(queries.sizes())};
  if (keys_values.defined()) gradients.keys_values = keys_values.new_empty(keys_values.sizes());
  if (bias.defined()) gradients.bias = bias.new_zeros({shape.queries->count(), bias.size(0), bias.size(1)});
  const std::vector<at::Tensor> parts = gradients.split(shape.group);
  const at::Tensor table = bias_table(inputs, shape);
  cpu::attend_backward(describe(inputs, shape, table), head_rows(dout),
                       {head_rows(parts[0]), head_rows(parts[1]), head_rows(parts[2]),
                        bias.defined() ? gradients.bias.data_ptr<float>() : nullptr});
  if (bias.defined()) gradients.bias = gradients.bias.sum(0);
  return defined_tensors(gradients);
}

}  // namespace

std::vector<at::Tensor> AttentionInputs::split(int64_t group) const {
  const int64_t key_width = queries.size(1) / (group + 2);
  if (!keys_values.defined()) return queries.split_with_sizes({group * key_width, key_width, key_width}, 1);
  const std::vector<at::Tensor> halves = keys_values.chunk(2, 1);
  return {queries, halves[0], halves[1]};
}

at::Tensor shared_bias(const at::Tensor& bias, const AttentionShape& shape, at::ScalarType type) {
  return is_tiled(bias) ? bias : plain::score_offsets(bias, shape, type);
}

at::Tensor masked_bias(const at::Tensor& shared, const Sequences& keys) {
  return is_tiled(shared) ? shared.detach() : plain::without_padding(shared.detach(), keys);
}

at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape) {
  if (!is_tiled(inputs.queries)) return plain::attention(inputs, shape);
  const at::Tensor table = bias_table(inputs, shape);
  const cpu::Attention problem = describe(inputs, shape, table);
  const at::Tensor out =
      inputs.queries.new_empty({shape.queries->rows(), problem.heads * problem.head_width});
  cpu::attend(problem, head_rows(out));
  return with_backward(out, defined_tensors(inputs),
                       [=](const at::Tensor& dout) { return backward(inputs, shape, dout); });
}

}  // namespace strain::ops
