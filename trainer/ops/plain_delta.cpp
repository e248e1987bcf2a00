#include "trainer/ops/plain_delta.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include <cmath>

#include "trainer/ops/autograd.h"
#include "trainer/ops/plain.h"

namespace strain::ops::plain {
namespace {

at::Tensor at_least_fp32(const at::Tensor& x) { return x.to(c10::promoteTypes(x.scalar_type(), at::kFloat)); }

}  // namespace

at::Tensor causal_convolution(const at::Tensor& x, const Weight& weight, const Sequences& sequences) {
  const at::Tensor taps = at_least_fp32(tracked(weight)).squeeze(1);
  const int64_t last = taps.size(1) - 1;
  const at::Tensor padded = at::constant_pad_nd(at_least_fp32(x), {0, 0, last, 0});
  at::Tensor y = padded.slice(0, last).mul(taps.select(1, last));
  for (int64_t tap = 0; tap < last; ++tap) {
    const at::Tensor outside = sequences.positions().lt(last - tap).unsqueeze(1);
    y = y.addcmul(padded.narrow(0, tap, x.size(0)).masked_fill(outside, 0), taps.select(1, tap));
  }
  return y.to(x.scalar_type());
}

at::Tensor convolution_step(const at::Tensor& x, const Weight& weight, const at::Tensor& history) {
  const at::Tensor window = at::cat({history, x.unsqueeze(1)}, 1);
  history.copy_(window.slice(1, 1));
  return at_least_fp32(window).mul(weight.value.squeeze(1).t()).sum(1).to(x.scalar_type());
}

std::pair<at::Tensor, at::Tensor> delta_step(const at::Tensor& input, const at::Tensor& gates,
                                             const DeltaHeads& heads, const at::Tensor& states) {
  const std::vector<at::Tensor> parts = at_least_fp32(input).split_with_sizes(
      {heads.key_columns(), heads.key_columns(), heads.value_columns()}, 1);
  // Returns [rows, value heads, key width, 1].
  const auto unit_columns = [&](const at::Tensor& part) {
    const at::Tensor vectors = part.unflatten(1, {heads.key_heads, 1, heads.key_width, 1});
    const at::Tensor units = vectors.mul(vectors.square().sum(3, true).add(kDeltaNormEpsilon).rsqrt());
    return units.expand({-1, -1, heads.group(), -1, -1}).flatten(1, 2);
  };
  const at::Tensor query = unit_columns(parts[0]), key = unit_columns(parts[1]);
  const at::Tensor value = parts[2].unflatten(1, {heads.value_heads, 1, heads.value_width});
  const std::vector<at::Tensor> gate = gates.unflatten(1, {2, heads.value_heads, 1, 1}).unbind(1);

  const at::Tensor decayed = states.mul(gate[0].exp());
  const at::Tensor next = decayed.addcmul(key, value.sub(decayed.mul(key).sum(2, true)).mul(gate[1]));
  const at::Tensor output = next.mul(query).sum(2).div(std::sqrt(heads.key_width));
  return {output.flatten(1).to(input.scalar_type()), next};
}

at::Tensor gated_delta_rule(const DeltaInputs& inputs, const DeltaHeads& heads, const Sequences& sequences) {
  const std::vector<at::Tensor> tokens =
      activate(causal_convolution(inputs.x, inputs.convolution, sequences), inputs.activation, {}).split(1);
  const std::vector<at::Tensor> gates = inputs.gates.split(1);
  std::vector<at::Tensor> outputs(tokens.size());
  for (int64_t i = 0; i < sequences.count(); ++i) {
    at::Tensor state = inputs.gates.new_zeros({1, heads.value_heads, heads.key_width, heads.value_width});
    for (int64_t row = sequences.starts()[i]; row < sequences.starts()[i + 1]; ++row)
      std::tie(outputs[row], state) = delta_step(tokens[row], gates[row], heads, state);
  }
  return at::cat(outputs);
}

// Each round joins the inverses of two neighbouring blocks on the diagonal into that of one twice as large.
at::Tensor inverted_unit_triangles(const at::Tensor& matrices) {
  const int64_t size = matrices.size(1);
  at::Tensor inverse = matrices.new_zeros(matrices.sizes());
  inverse.diagonal(0, 1, 2).fill_(1);
  for (int64_t block = 1; block < size; block *= 2) {
    const at::Tensor between = matrices.new_zeros(matrices.sizes());
    const auto corners = [&](const at::Tensor& all) {
      const int64_t pairs = size / block / 2;
      return all.view({-1, pairs, 2, block, pairs, 2, block}).select(5, 0).select(2, 1).diagonal(0, 1, 3);
    };
    corners(between).copy_(corners(matrices));
    inverse = inverse.baddbmm(inverse.bmm(between), inverse, 1, -1);
  }
  return inverse;
}

}  // namespace strain::ops::plain
