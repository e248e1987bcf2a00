#include "trainer/ops/attention.h"

#include "trainer/ops/attention_method.h"
#include "trainer/ops/cpu_attention.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/several_gradients.h"

namespace strain::ops {

std::vector<at::Tensor> AttentionInputs::split(int64_t group) const {
  const int64_t key_width = queries.size(1) / (group + 2);
  if (!keys_values.defined()) return split_columns(queries, {group * key_width, key_width, key_width});
  const std::vector<at::Tensor> halves = keys_values.chunk(2, 1);
  return {queries, halves[0], halves[1]};
}

at::Tensor shared_bias(const at::Tensor& bias, const AttentionShape& shape, at::ScalarType type) {
  const bool is_tiled = shape.keys == shape.queries && shape.keys->longest() > kLongestForDenseBias;
  return uses_cpu_attention(bias) || is_tiled ? bias : plain::score_offsets(bias, shape, type);
}

at::Tensor masked_bias(const at::Tensor& shared, const Sequences& keys) {
  return shared.dim() == 2 ? shared.detach() : plain::without_padding(shared.detach(), keys);
}

at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape) {
  TORCH_CHECK(!(inputs.bias.defined() || inputs.slopes.defined()) ||
                  !(shape.soft_cap != 0 || inputs.sinks.defined() || (shape.window > 0 && !shape.causal)),
              "a position bias cannot be combined with a soft cap, sinks or a two-sided window");
  return uses_cpu_attention(inputs.queries) ? cpu_attention(inputs, shape) : plain::attention(inputs, shape);
}

}  // namespace strain::ops
