#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <array>
#include <numeric>
#include <variant>

#include "trainer/ops/autograd.h"
#include "trainer/ops/dropout_keys.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/head_rotation.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/loss.h"
#include "trainer/ops/packed_attention.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/residual_norm.h"
#include "trainer/ops/several_gradients.h"
#include "trainer/selftest/checks.h"
#include "trainer/selftest/delta_kernels.h"
#include "trainer/selftest/tensors.h"
#include "trainer/zero/slot.h"

namespace strain::selftest {
namespace {

constexpr int64_t kRows = 119, kManyRows = 2051, kWidth = 128, kVocabulary = 1237;

// Runs an op on the device, or its definition on fp64 tensors on the host.
using OpResult = std::variant<at::Tensor, ops::LossTerm>;
using Op = std::function<OpResult(const at::Tensor& x, const Weight& weight, bool by_definition)>;

// Returns the output, the weight's gradient and the input's gradient.
std::array<at::Tensor, 3> both_passes(const Op& op, const at::Tensor& input, const at::Tensor& values,
                                      DType dtype, at::Device side) {
  const bool exact = dtype == DType::kFp64;
  const at::Tensor x = input.to(scalar_type_of(dtype)).to(side).detach().requires_grad_();
  const at::Tensor value = values.to(scalar_type_of(dtype)).to(side);
  const Weight weight{value, value.new_zeros(value.sizes(), exact ? at::kDouble : at::kFloat), true};
  const OpResult result = op(x, weight, exact);
  if (const auto* loss = std::get_if<ops::LossTerm>(&result)) {
    loss->backward();
    return {loss->detached(), weight.grad, x.grad()};
  }
  const auto& y = std::get<at::Tensor>(result);
  y.backward(noise(y.sizes(), 3).to(y.scalar_type()).to(side));
  return {y, weight.grad, x.grad()};
}

Finding compare(const Device& device, const Op& op, const at::Tensor& input, const at::Tensor& weight) {
  constexpr std::array kNames{"output", "weight's gradient", "input's gradient"};
  const auto expected = both_passes(op, input, weight, DType::kFp64, at::kCPU);
  WorstError worst;
  for (const DType dtype : precisions(device)) {
    const auto found = both_passes(op, input, weight, dtype, torch_device(device));
    for (size_t i = 0; i < kNames.size(); ++i) {
      worst.add(distance(found[i], expected[i]), bound_of(dtype),
                fmt::format("the {} in {}", kNames[i], name_of(dtype)));
    }
  }
  return worst.finding();
}

// Returns a token id for each row of x. Some ids occur twice.
at::Tensor token_ids(const at::Tensor& x, const Weight& table) {
  const int64_t distinct = x.size(0) * 5 / 6, last = table.value.size(0) - 1;
  std::vector<int64_t> ids(x.size(0));
  for (int64_t row = 0; row < x.size(0); ++row) ids[row] = row % distinct * last / (distinct - 1);
  return upload(ids, x.device());
}

at::Tensor embedding(const at::Tensor& x, const Weight& table, bool by_definition) {
  const at::Tensor ids = token_ids(x, table);
  return x.add(by_definition ? ops::tracked(table).index_select(0, ids)
                             : ops::embed(table, ids, x.scalar_type()));
}

at::Tensor linear(const at::Tensor& x, const Weight& weight, bool by_definition) {
  return by_definition ? x.mm(ops::tracked(weight).t()) : ops::linear(x, {weight});
}

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, bool by_definition) {
  return (by_definition ? ops::plain::rms_norm : ops::rms_norm)(x, weight, 0.125F, 0);
}

// Two sublayers follow each other, and each returns the result of its norm.
at::Tensor residual_norms(const at::Tensor& x, const Weight& weight, bool by_definition) {
  if (by_definition) {
    const at::Tensor sum = x.add(rms_norm(x, weight, by_definition));
    return sum.add(rms_norm(sum, weight, by_definition));
  }
  const ops::NormedStream first = ops::add_and_norm(x, {}, weight, 0.125F);
  const ops::NormedStream second = ops::add_and_norm(first.stream, first.normed, weight, 0.125F);
  return second.stream.add(second.normed);
}

// The weight's two rows are the gain and the bias.
at::Tensor layer_norm(const at::Tensor& x, const Weight& both, bool by_definition) {
  const auto row = [&](int64_t index) { return Weight{both.value[index], both.grad[index], true}; };
  return (by_definition ? ops::plain::layer_norm : ops::layer_norm)(x, row(0), row(1), 0.125F);
}

// Rotates the first of two heads.
at::Tensor rotation(const at::Tensor& x, const Weight&, bool by_definition) {
  const at::Tensor angles = noise({x.size(0), x.size(1) / 4}, 4).mul(3), cosines = angles.cos(),
                   sines = angles.sin();
  if (!by_definition) return ops::rotate(x, at::stack({cosines, sines}).to(x.device(), at::kFloat), 1);
  const std::vector<at::Tensor> part = x.chunk(4, 1);
  return at::cat({part[0].mul(cosines).sub(part[1].mul(sines)), part[0].mul(sines).add(part[1].mul(cosines)),
                  part[2], part[3]},
                 1);
}

// A row has three heads of queries, one of keys and one of values. The weight's two rows are the norms'
// gains. The result is used both whole and in parts, as it is where layers share their keys.
Op rotated_heads(bool normalizes) {
  return [=](const at::Tensor& x, const Weight& both, bool by_definition) {
    const int64_t width = x.size(1) / 5;
    const at::Tensor angles = noise({x.size(0), width / 2}, 4).mul(3), cosines = angles.cos(),
                     sines = angles.sin();
    const auto row = [&](int64_t index) { return Weight{both.value[index], both.grad[index], true}; };
    if (!by_definition) {
      const ops::HeadNorms norms{row(0), row(1), 0.125F, 0};
      const at::Tensor y =
          ops::rotate_heads(x.clone(), at::stack({cosines, sines}).to(x.device(), at::kFloat), {3, 1, width},
                            normalizes ? std::optional(norms) : std::nullopt);
      return at::cat({ops::split_columns(y, {3 * width, width, width})[1], y}, 1);
    }
    std::vector<at::Tensor> heads = x.chunk(5, 1);
    for (int64_t i = 0; i < 4; ++i) {
      const auto half = (normalizes ? rms_norm(heads[i], row(i / 3), by_definition) : heads[i]).chunk(2, 1);
      heads[i] = at::cat(
          {half[0].mul(cosines).sub(half[1].mul(sines)), half[0].mul(sines).add(half[1].mul(cosines))}, 1);
    }
    return at::cat({heads[3], at::cat(heads, 1)}, 1);
  };
}

ops::LossTerm head_loss(const at::Tensor& x, const Weight& head, bool by_definition) {
  const at::Tensor labels = token_ids(x, head);
  if (!by_definition) return ops::head_loss(x, {{head}}, labels, 0.5, 50);
  return ops::LossTerm(
      x.mm(ops::tracked(head).t()).log_softmax(1).gather(1, labels.unsqueeze(1)).sum().mul(-0.5));
}

at::Tensor log_probabilities(const at::Tensor& x, const Weight& head, bool by_definition) {
  const at::Tensor labels = token_ids(x, head);
  if (!by_definition) return ops::label_log_probabilities(x, {{head}}, labels, 50);
  return x.mm(ops::tracked(head).t()).log_softmax(1).gather(1, labels.unsqueeze(1)).squeeze(1);
}

Op activation(Activation kind) {
  return [=](const at::Tensor& x, const Weight&, bool by_definition) {
    return (by_definition ? ops::plain::activate : ops::activate)(x, kind, {});
  };
}

// The weight is the bias of self-attention, or the keys and values of cross-attention.
Finding check_attention(const Device& device, bool cross, bool causal) {
  constexpr std::array<int64_t, 3> kQueries{101, 1, 17}, kKeys{33, 70, 16};
  const auto& lengths_of_keys = cross ? kKeys : kQueries;
  std::optional<Sequences> queries, keys;  // the backward pass reads them
  const Op op = [&](const at::Tensor& x, const Weight& weight, bool by_definition) {
    const at::Tensor other = ops::tracked(weight);
    const ops::AttentionInputs inputs =
        cross ? ops::AttentionInputs{x, other}
              : ops::AttentionInputs{x, {}, other.to(weight.grad.scalar_type())};
    return (by_definition ? ops::plain::attention : ops::attention)(
        inputs,
        {2, &queries.emplace(kQueries, x.device()), &keys.emplace(lengths_of_keys, x.device()), causal});
  };
  return cross ? compare(device, op, noise({kRows, kWidth}, 1), noise({kRows, 2 * kWidth}, 2))
               : compare(device, op, noise({kRows, 3 * kWidth}, 1), noise({2, 2 * kQueries[0] - 1}, 2));
}

// Checks the tiles that take over a bias for long sequences, on sequences that are short enough to be cheap.
Finding check_tiled_bias(const Device& device) {
  constexpr std::array<int64_t, 3> kLengths{270, 1, 17};
  std::optional<Sequences> sequences;
  const Op op = [&](const at::Tensor& x, const Weight& weight, bool by_definition) {
    const at::Tensor bias = ops::tracked(weight).to(weight.grad.scalar_type());
    const Sequences* packed = &sequences.emplace(kLengths, x.device());
    if (by_definition) return ops::plain::attention({x, {}, bias}, {2, packed, packed});
    const std::vector<at::Tensor> heads = x.unflatten(1, {3, 2, -1}).unbind(1);
    return ops::packed_attention(ops::AttentionMethod::kTiles, {heads[0], heads[1], heads[2], bias}, {},
                                 {2, packed, packed})
        .flatten(1);
  };
  return compare(device, op, noise({kLengths[0] + kLengths[1] + kLengths[2], 96}, 1),
                 noise({2, 2 * kLengths[0] - 1}, 2));
}

// Checks attention without a learned bias, which a GPU gives to the flash kernel.
Finding check_packed_attention(const Device& device, ops::AttentionShape shape, bool alibi) {
  std::optional<Sequences> sequences;
  const Op op = [&](const at::Tensor& x, const Weight&, bool by_definition) {
    shape.queries = shape.keys = &sequences.emplace(std::array<int64_t, 3>{101, 1, 17}, x.device());
    const at::Tensor slopes = alibi ? upload(std::array{0.8F, 0.01F}, x.device()) : at::Tensor();
    return (by_definition ? ops::plain::attention : ops::attention)({.queries = x, .slopes = slopes}, shape);
  };
  return compare(device, op, noise({kRows, kWidth + 2 * kWidth / shape.group}, 1), noise({1}, 2));
}

// Checks dropout by its properties, because ATen draws different masks from the kernel's.
Finding check_dropout(const Device& device) {
  std::vector<uint64_t> keys(kRows);
  std::iota(keys.begin(), keys.end(), 1);
  const DropoutKeys on_device(keys, torch_device(device));
  const Dropout half = on_device.at(0.5F, 0);
  const at::Tensor x =
      noise({kRows, kWidth}, 1).fill_(1).to(torch_device(device), at::kFloat).requires_grad_();
  const at::Tensor y = ops::dropout_add(x, half);
  y.backward(x.detach());
  const at::Tensor mask = y.detach().cpu();
  if (!mask.equal(x.grad().cpu()) || !mask.equal(ops::dropout_add(x, half).detach().cpu())) {
    return {false, "the same key gives another mask"};
  }
  const auto share = [&](int value) { return mask.eq(value).sum().item<double>() / (kRows * kWidth); };
  return {std::abs(share(0) - 0.5) < 0.03 && std::abs(share(2) - 0.5) < 0.03,
          fmt::format("{:.1f}% are dropped at a rate of 50%", 100 * share(0))};
}

}  // namespace

std::vector<Check> op_checks(Device& device) {
  using Shape = std::vector<int64_t>;
  const auto of = [&device](const Op& op, const Shape& weight, const Shape& input = {kRows, kWidth}) {
    return [=, &device] { return compare(device, op, noise(input, 1), noise(weight, 2).div(4)); };
  };
  const auto packed = [&device](const ops::AttentionShape& shape, bool alibi = false) {
    return [=, &device] { return check_packed_attention(device, shape, alibi); };
  };
  return {
      {"embedding", of(embedding, {kVocabulary, kWidth})},
      {"linear", of(linear, {45, kWidth})},
      {"RMS norm", of(rms_norm, {kWidth})},
      {"residual sum and norm", of(residual_norms, {kWidth})},
      {"layer norm", of(layer_norm, {2, kWidth})},
      {"rotary positions", of(rotation, {1})},
      {"rotary heads, width 80", of(rotated_heads(false), {2, 80}, {kRows, 400})},
      {"normed heads, width 128", of(rotated_heads(true), {2, 128}, {kRows, 640})},
      {"GELU", of(activation({Activation::kGelu}), {1})},
      {"ReLU", of(activation({Activation::kRelu}), {1})},
      {"gated GELU", of(activation({Activation::kGeluTanh, true}), {1})},
      {"gated SiLU", of(activation({Activation::kSilu, true}), {1})},
      {"dropout", [&device] { return check_dropout(device); }},
      {"self-attention", [&device] { return check_attention(device, false, false); }},
      {"causal attention", [&device] { return check_attention(device, false, true); }},
      {"cross-attention", [&device] { return check_attention(device, true, false); }},
      {"position bias in tiles", [&device] { return check_tiled_bias(device); }},
      {"packed attention", packed({.heads = 2, .scale = 0.3F})},
      {"windowed attention", packed({.heads = 4, .causal = true, .group = 2, .scale = 0.3F, .window = 9})},
      {"ALiBi", packed({.heads = 2, .causal = true, .scale = 0.3F}, true)},
      {"gated delta rule", of(delta_rule_op(), kDeltaWeightShape, kDeltaInputShape)},
      {"head and loss", of(head_loss, {kVocabulary, kWidth})},
      {"log-probabilities", of(log_probabilities, {kVocabulary, kWidth})},
      {"head of 50,257 tokens", of(head_loss, {50257, 32}, {19, 32})},
      {"long RMS norm", of(rms_norm, {kWidth}, {kManyRows, kWidth})},
      {"long gated SiLU", of(activation({Activation::kSilu, true}), {1}, {kManyRows, kWidth})},
      {"long rotary, width 80", of(rotation, {1}, {kManyRows, 160})},
      {"rotary positions, width 128", of(rotation, {1}, {kRows, 256})},
      {"rotary positions, width 256", of(rotation, {1}, {kRows, 512})}};
}

}  // namespace strain::selftest
