#include "trainer/selftest/delta_kernels.h"

#include <ATen/Context.h>
#include <ATen/ops/cat.h>

#include <array>

#include "trainer/ops/convolution.h"
#include "trainer/ops/delta_chunks.h"
#include "trainer/ops/plain_delta.h"
#include "trainer/selftest/tensors.h"

namespace strain::selftest {

std::vector<at::Tensor> convolution_results(at::Device device, at::ScalarType type, int64_t width) {
  constexpr int64_t kTaps = 3;
  const auto put = [&](at::IntArrayRef shape, uint64_t seed) {
    return noise(shape, seed).to(type).to(device);
  };
  const Sequences sequences(std::array<int64_t, 3>{4, 1, 2}, device);
  const at::Tensor x = put({sequences.rows(), width}, 1).requires_grad_(), taps = put({width, 1, kTaps}, 2);
  const Weight weight{taps, taps.new_zeros(taps.sizes())};
  const at::Tensor y = ops::causal_convolution(x, weight, sequences), history = put({2, kTaps - 1, width}, 3);
  y.backward(put(y.sizes(), 4));
  return {y, x.grad(), weight.grad, ops::convolution_step(put({2, width}, 5), weight, history), history};
}

std::vector<at::Tensor> delta_rule_results(at::Device device, at::ScalarType type, int64_t value_width) {
  const auto put = [&](const at::Tensor& values, at::ScalarType as) { return values.to(as).to(device); };
  const DeltaHeads heads{.key_heads = 1, .value_heads = 2, .key_width = 5, .value_width = value_width};
  const int64_t width = heads.input_columns();
  const at::Tensor gates = noise({2, 2 * heads.value_heads}, 1).sigmoid();
  gates.slice(1, 0, heads.value_heads).log_();
  const ops::DeltaState state{put(noise({2, heads.value_heads, heads.key_width, value_width}, 2), at::kFloat),
                              put(noise({2, 1, width}, 3), type)};
  const at::Tensor output = ops::gated_delta_step({put(noise({2, width}, 4), type),
                                                   {put(noise({width, 1, 2}, 5), type)},
                                                   {Activation::kSilu},
                                                   put(gates, at::kFloat)},
                                                  heads, state);
  // The definition's products must not use TF32, which a run may have allowed.
  const at::NoTF32Guard no_tf32;
  const at::Tensor triangles = put(noise({2, kDeltaChunkRows, kDeltaChunkRows}, 6).div(4), at::kFloat);
  return {output, state.matrices, ops::inverted_unit_triangles(triangles)};
}

std::function<at::Tensor(const at::Tensor&, const Weight&, bool)> delta_rule_op() {
  // The backward pass reads the sequences.
  return [sequences = std::make_shared<std::optional<Sequences>>()](
             const at::Tensor& x, const Weight& convolution, bool by_definition) {
    const DeltaHeads heads{.key_heads = 2, .value_heads = 4, .key_width = 16, .value_width = 10};
    const std::vector<at::Tensor> parts =
        x.split_with_sizes({heads.input_columns(), heads.value_heads, heads.value_heads}, 1);
    const auto wide = [&](const at::Tensor& part) { return by_definition ? part : part.to(at::kFloat); };
    const ops::DeltaInputs inputs{parts[0].contiguous(),
                                  convolution,
                                  {Activation::kSilu},
                                  at::cat({wide(parts[1]).square().mul(-0.1), wide(parts[2]).sigmoid()}, 1)};
    const Sequences& packed = sequences->emplace(std::array<int64_t, 3>{17, 132, 1}, x.device());
    return by_definition ? ops::plain::gated_delta_rule(inputs, heads, packed)
                         : ops::gated_delta_rule(inputs, heads, packed);
  };
}

}  // namespace strain::selftest
