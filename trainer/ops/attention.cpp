#include "trainer/ops/attention.h"

#include "trainer/ops/cpu_attention.h"
#include "trainer/ops/plain.h"

namespace strain::ops {

std::vector<at::Tensor> AttentionInputs::split(int64_t group) const {
  const int64_t key_width = queries.size(1) / (group + 2);
  if (!keys_values.defined()) return queries.split_with_sizes({group * key_width, key_width, key_width}, 1);
  const std::vector<at::Tensor> halves = keys_values.chunk(2, 1);
  return {queries, halves[0], halves[1]};
}

at::Tensor shared_bias(const at::Tensor& bias, const AttentionShape& shape, at::ScalarType type) {
  return uses_cpu_attention(bias) ? bias : plain::score_offsets(bias, shape, type);
}

at::Tensor masked_bias(const at::Tensor& shared, const Sequences& keys) {
  return uses_cpu_attention(shared) ? shared.detach() : plain::without_padding(shared.detach(), keys);
}

at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape) {
  TORCH_CHECK(!(inputs.bias.defined() || inputs.slopes.defined()) ||
                  !(shape.soft_cap != 0 || inputs.sinks.defined() || (shape.window > 0 && !shape.causal)),
              "a position bias cannot be combined with a soft cap, sinks or a two-sided window");
  return uses_cpu_attention(inputs.queries) ? cpu_attention(inputs, shape) : plain::attention(inputs, shape);
}

}  // namespace strain::ops
