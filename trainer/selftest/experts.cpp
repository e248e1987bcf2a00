#include "trainer/selftest/experts.h"

#include <ATen/ops/silu.h>

#include "trainer/ops/autograd.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/expert_rows.h"
#include "trainer/ops/experts.h"
#include "trainer/ops/sequences.h"
#include "trainer/selftest/tensors.h"
#include "trainer/zero/slot.h"

namespace strain::selftest {
namespace {

// This limit cuts many values of noise(), and lies halfway between two of them.
constexpr ExpertActivation kClampedActivation{.limit = 0.7578125F, .alpha = 1.702F};

// No size is a multiple of a GEMM's tile.
constexpr int64_t kMixedTokens = 333, kMixedWidth = 136, kExpertWidth = 72, kExpertCount = 7,
                  kChosenCount = 3;

struct MixtureCase {
  bool like_gpt_oss;  // the matrices are transposed and have biases, and the activation is clamped
  bool accumulates;
};

// Lets every expert work on every token, and gives those that were not chosen a weight of zero.
at::Tensor mixed_by_definition(const at::Tensor& x, const ops::Routing& routing,
                               const ops::ExpertLinear& gate_up, const ExpertActivation& activation,
                               const ops::ExpertLinear& down) {
  const auto project = [](const at::Tensor& input, const ops::ExpertLinear& layer) {
    const at::Tensor y = input.matmul(ops::tracked(layer.weight).mT());
    return layer.bias.value.defined() ? y.add(ops::tracked(layer.bias).unsqueeze(1)) : y;
  };
  const at::Tensor both = project(x, gate_up);
  at::Tensor hidden = at::silu(both.slice(2, 0, kExpertWidth)).mul(both.slice(2, kExpertWidth));
  if (activation.is_clamped()) {
    const at::Tensor gate = both.slice(2, 0, {}, 2).clamp_max(activation.limit);
    const at::Tensor up = both.slice(2, 1, {}, 2).clamp(-activation.limit, activation.limit);
    hidden = gate.mul(gate.mul(activation.alpha).sigmoid()).mul(up.add(1));
  }
  const at::Tensor weights =
      x.new_zeros({x.size(0), kExpertCount}).scatter(1, routing.experts, routing.weights);
  return project(hidden, down).mul(weights.t().unsqueeze(2)).sum(0);
}

// Returns the output, and the gradients of the input, of the probabilities and of all weights.
std::vector<at::Tensor> mixture_results(const MixtureCase& kind, DType dtype, at::Device side) {
  const bool exact = dtype == DType::kFp64;
  const at::ScalarType type = scalar_type_of(dtype), wide = exact ? at::kDouble : at::kFloat;
  const auto weight = [&](const at::Tensor& values) {
    const at::Tensor value = values.to(type).to(side);
    const at::Tensor grad = value.new_zeros(value.sizes(), kind.accumulates ? wide : type);
    return Weight{value, kind.accumulates ? grad.fill_(0.25) : grad, kind.accumulates};
  };
  const auto layer = [&](int64_t outputs, int64_t inputs, uint64_t seed) -> ops::ExpertLinear {
    if (!kind.like_gpt_oss) return {weight(noise({kExpertCount, outputs, inputs}, seed).div(4))};
    const Weight stored = weight(noise({kExpertCount, inputs, outputs}, seed).div(4));
    return {{stored.value.mT(), stored.grad.mT(), stored.accumulates},
            weight(noise({kExpertCount, outputs}, seed + 1))};
  };
  const ops::ExpertLinear gate_up = layer(2 * kExpertWidth, kMixedWidth, 3),
                          down = layer(kMixedWidth, kExpertWidth, 5);
  const at::Tensor x = noise({kMixedTokens, kMixedWidth}, 1).to(type).to(side).requires_grad_();
  // No two probabilities are equal, and the third expert gets no token.
  const at::Tensor scores = at::randn({kMixedTokens, kExpertCount}, at::detail::createCPUGenerator(2));
  scores.select(1, 2).fill_(-20);
  const at::Tensor probabilities = scores.softmax(1).to(wide).to(side).requires_grad_();
  const ops::Routing routing = ops::route(probabilities, kChosenCount, kind.like_gpt_oss, type);
  // No value reaches this limit. The gradient jumps there, so rounding would matter too much.
  const ExpertActivation clamped{.limit = 7, .alpha = 1.702F};
  const ExpertActivation activation = kind.like_gpt_oss ? clamped : ExpertActivation();
  const at::Tensor y = exact ? mixed_by_definition(x, routing, gate_up, activation, down)
                             : ops::mix_experts(x, routing, gate_up, activation, down);
  y.backward(noise(y.sizes(), 7).to(type).to(side));
  std::vector<at::Tensor> results{y, x.grad(), probabilities.grad(), gate_up.weight.grad, down.weight.grad};
  if (kind.like_gpt_oss) results.insert(results.end(), {gate_up.bias.grad, down.bias.grad});
  return results;
}

Finding check_mixture(const Device& device, const MixtureCase& kind) {
  constexpr std::array kNames{
      "output",           "input's gradient",      "router's gradient",   "gradient of gate_up",
      "gradient of down", "first bias's gradient", "last bias's gradient"};
  const std::vector<at::Tensor> expected = mixture_results(kind, DType::kFp64, at::kCPU);
  WorstError worst;
  for (const DType dtype : precisions(device)) {
    const std::vector<at::Tensor> found = mixture_results(kind, dtype, torch_device(device));
    for (size_t i = 0; i < found.size(); ++i) {
      worst.add(distance(found[i], expected[i]), bound_of(dtype),
                fmt::format("the {} in {}", kNames.at(i), name_of(dtype)));
    }
  }
  return worst.finding();
}

}  // namespace

std::vector<Check> expert_checks(Device& device) {
  const auto of = [&device](MixtureCase kind) {
    return [=, &device] { return check_mixture(device, kind); };
  };
  return {{"experts", of({.like_gpt_oss = false, .accumulates = false})},
          {"experts, accumulating", of({.like_gpt_oss = false, .accumulates = true})},
          {"experts with biases", of({.like_gpt_oss = true, .accumulates = false})}};
}

// Three tokens choose two of three experts.
std::vector<at::Tensor> expert_kernel_results(const Device& device, DType precision, int64_t width) {
  const at::Device side = torch_device(device);
  const auto put = [&](at::IntArrayRef shape, uint64_t seed) {
    return noise(shape, seed).to(scalar_type_of(precision)).to(side);
  };
  using Indices = std::array<int64_t, 6>;
  const ops::Routing routing{.experts = upload(Indices{2, 0, 1, 2, 0, 1}, side).view({3, 2}),
                             .weights = noise({3, 2}, 1).add(1).to(at::kFloat).to(side),
                             .choice_of_row = upload(Indices{1, 4, 2, 5, 0, 3}, side),
                             .row_of_choice = upload(Indices{4, 0, 2, 5, 1, 3}, side)};
  std::vector<at::Tensor> results{ops::sum_by_token(put({6, width}, 2), routing)};
  for (const ops::ExpertGate& gate :
       {ops::ExpertGate{routing, {Activation::kSilu}}, ops::ExpertGate{routing, {Activation::kGeluTanh}},
        ops::ExpertGate{routing, kClampedActivation, put({3, 2 * width}, 3)}}) {
    const at::Tensor x = put({6, 2 * width}, 4), dy = put({6, width}, 5), y = gate.forward(x);
    results.insert(results.end(), {y, gate.backward(x, dy), x, dy});
  }
  return results;
}

}  // namespace strain::selftest
