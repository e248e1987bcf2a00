#include "trainer/ops/attention.h"

#include <ATen/core/grad_mode.h>

#include "trainer/kernels/cpu/attention.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/plain.h"

namespace strain::ops {
namespace {

cpu::HeadRows head_rows(const at::Tensor& matrix) { return {matrix.data_ptr(), matrix.stride(0)}; }

cpu::Attention describe(const AttentionInputs& inputs, const AttentionShape& shape) {
  const at::NoGradGuard no_grad;
  const std::vector<at::Tensor> parts = inputs.split();
  const bool biased = inputs.bias.defined();
  return {.dtype = dtype_of(inputs.queries.scalar_type()),
          .heads = shape.heads,
          .head_width = parts[0].size(1) / shape.heads,
          .query_starts = shape.queries->starts,
          .key_starts = shape.keys->starts,
          .queries = head_rows(parts[0]),
          .keys = head_rows(parts[1]),
          .values = head_rows(parts[2]),
          .causal = shape.causal,
          .bias = biased ? inputs.bias.data_ptr<float>() : nullptr,
          .bias_radius = biased ? inputs.bias.size(1) / 2 : 0,
          .dropout = shape.dropout};
}

std::vector<at::Tensor> defined_tensors(const AttentionInputs& inputs) {
  std::vector<at::Tensor> tensors{inputs.queries, inputs.keys_values, inputs.bias};
  std::erase_if(tensors, [](const at::Tensor& tensor) { return !tensor.defined(); });
  return tensors;
}

std::vector<at::Tensor> backward(const AttentionInputs& inputs, const AttentionShape& shape,
                                 const at::Tensor& dout) {
  const auto& [queries, keys_values, bias] = inputs;
  AttentionInputs gradients{queries.new_empty(queries.sizes())};
  if (keys_values.defined()) gradients.keys_values = keys_values.new_empty(keys_values.sizes());
  if (bias.defined()) gradients.bias = bias.new_zeros({shape.queries->count(), bias.size(0), bias.size(1)});
  const std::vector<at::Tensor> parts = gradients.split();
  cpu::attend_backward(describe(inputs, shape), head_rows(dout),
                       {head_rows(parts[0]), head_rows(parts[1]), head_rows(parts[2]),
                        bias.defined() ? gradients.bias.data_ptr<float>() : nullptr});
  if (bias.defined()) gradients.bias = gradients.bias.sum(0);
  return defined_tensors(gradients);
}

}  // namespace

std::vector<at::Tensor> AttentionInputs::split() const {
  if (!keys_values.defined()) return queries.chunk(3, 1);
  const std::vector<at::Tensor> halves = keys_values.chunk(2, 1);
  return {queries, halves[0], halves[1]};
}

at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape) {
  if (!inputs.queries.is_cpu()) return plain::attention(inputs, shape);
  const cpu::Attention problem = describe(inputs, shape);
  const at::Tensor out =
      inputs.queries.new_empty({shape.queries->rows(), problem.heads * problem.head_width});
  cpu::attend(problem, head_rows(out));
  return with_backward(out, defined_tensors(inputs),
                       [=](const at::Tensor& dout) { return backward(inputs, shape, dout); });
}

}  // namespace strain::ops
