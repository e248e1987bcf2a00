#include "trainer/ops/cpu_attention.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>

#include "trainer/kernels/cpu/attention.h"
#include "trainer/kernels/switches.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/dtype.h"

namespace strain::ops {
namespace {

cpu::HeadRows head_rows(const at::Tensor& matrix) { return {matrix.data_ptr(), matrix.stride(0)}; }
float* floats_or_null(const at::Tensor& values) {
  return values.defined() ? values.data_ptr<float>() : nullptr;
}

// The kernel knows only bias tables, so ALiBi's slopes are expanded into one.
at::Tensor bias_table(const AttentionInputs& inputs, const AttentionShape& shape) {
  if (!inputs.slopes.defined()) return inputs.bias;
  const int64_t radius = shape.keys->longest() - 1;
  return inputs.slopes.outer(at::arange(-radius, radius + 1, at::kFloat));
}

// The kernel's arguments, with the tensors that were made for it.
struct Described {
  at::Tensor bias, sinks;
  cpu::Attention problem;
};

Described describe(const AttentionInputs& inputs, const AttentionShape& shape) {
  const at::NoGradGuard no_grad;
  const std::vector<at::Tensor> parts = inputs.split(shape.group);
  const at::Tensor bias = bias_table(inputs, shape);
  const at::Tensor sinks = inputs.sinks.defined() ? inputs.sinks.to(at::kFloat).contiguous() : at::Tensor();
  return {bias,
          sinks,
          {.dtype = dtype_of(inputs.queries.scalar_type()),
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
           .soft_cap = shape.soft_cap,
           .bias = floats_or_null(bias),
           .bias_radius = bias.defined() ? bias.size(1) / 2 : 0,
           .sinks = floats_or_null(sinks),
           .dropout = shape.dropout,
           .first_head = shape.first_head}};
}

std::vector<at::Tensor> defined_tensors(const AttentionInputs& inputs) {
  std::vector<at::Tensor> tensors{inputs.queries, inputs.keys_values, inputs.bias, inputs.sinks};
  std::erase_if(tensors, [](const at::Tensor& tensor) { return !tensor.defined(); });
  return tensors;
}

// Each sequence sums its own gradient of the bias and of the sinks, so that the threads need no locks.
std::vector<at::Tensor> cpu_attention_backward(const AttentionInputs& inputs, const AttentionShape& shape,
                                               const at::Tensor& dout) {
  const at::Tensor &queries = inputs.queries, &keys_values = inputs.keys_values, &bias = inputs.bias;
  const int64_t sequences = shape.queries->count();
  AttentionInputs gradients{queries.new_empty(queries.sizes())};
  if (keys_values.defined()) gradients.keys_values = keys_values.new_empty(keys_values.sizes());
  if (bias.defined()) gradients.bias = bias.new_zeros({sequences, bias.size(0), bias.size(1)});
  if (inputs.sinks.defined()) gradients.sinks = queries.new_zeros({sequences, shape.heads}, at::kFloat);
  const std::vector<at::Tensor> parts = gradients.split(shape.group);
  cpu::attend_backward(describe(inputs, shape).problem, head_rows(dout),
                       {head_rows(parts[0]), head_rows(parts[1]), head_rows(parts[2]),
                        floats_or_null(gradients.bias), floats_or_null(gradients.sinks)});
  if (bias.defined()) gradients.bias = gradients.bias.sum(0);
  if (inputs.sinks.defined()) gradients.sinks = gradients.sinks.sum(0);
  return defined_tensors(gradients);
}

}  // namespace

bool uses_cpu_attention(const at::Tensor& x) { return x.is_cpu() && is_fused(Kernel::kAttention); }

at::Tensor cpu_attention(const AttentionInputs& inputs, const AttentionShape& shape) {
  return with_backward(attend_on_cpu(inputs, shape, shape.keys->starts()), defined_tensors(inputs),
                       [=](const at::Tensor& dout) { return cpu_attention_backward(inputs, shape, dout); });
}

at::Tensor attend_on_cpu(const AttentionInputs& inputs, const AttentionShape& shape,
                         std::span<const int64_t> key_starts, std::span<const int64_t> key_lengths) {
  Described described = describe(inputs, shape);
  cpu::Attention& problem = described.problem;
  problem.key_starts = key_starts;
  problem.key_lengths = key_lengths;
  at::Tensor out = inputs.queries.new_empty({shape.queries->rows(), problem.heads * problem.head_width});
  cpu::attend(problem, head_rows(out));
  return out;
}

}  // namespace strain::ops
