// Tests the padding that weights have on a GPU, but on the CPU.
#include "trainer/zero/padding.h"

#include <cmath>
#include <random>

#include "tests/support/catch.h"
#include "trainer/ops/dropout_keys.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/loss.h"
#include "trainer/zero/plan.h"

namespace strain::test {
namespace {

at::Tensor wavy(const std::vector<int64_t>& shape) {
  std::vector<float> values(numel_of(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i * i + shape[0]));
  return upload(values, at::kCPU).view(shape);
}

Weight with_padding(const at::Tensor& value, Padding padding) {
  const std::vector<int64_t> shape = padded_shape(TensorSpec{.shape = value.sizes().vec()}, padding);
  Weight weight{value.new_zeros(shape), value.new_zeros(shape), /*accumulates=*/true};
  if (shape[0] > value.size(0)) weight.rows = {value.size(0), shape[0] - value.size(0)};
  if (value.dim() == 2 && shape[1] > value.size(1))
    weight.columns = {value.size(1), shape[1] - value.size(1)};
  weight.unpadded().value.copy_(value);
  return weight;
}

bool has_zero_padding(const Weight& weight) {
  return weight.grad.count_nonzero().equal(weight.unpadded().grad.count_nonzero());
}

TEST_CASE("The stretches of any range of a buffer are the padded tensor's elements there") {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return std::uniform_int_distribution<int64_t>(0, most)(random); };
  for (int trial = 0; trial < 500; ++trial) {
    const int64_t rows = 1 + up_to(9), columns = 1 + up_to(17), offset = up_to(40);
    const bool is_matrix = trial % 4 != 0;
    const TensorSpec spec{.shape = is_matrix ? std::vector{rows, columns} : std::vector{columns}};
    const int64_t from = up_to(120), to = from + up_to(200), stride = (columns + 7) / 8 * 8;
    std::vector<std::pair<int64_t, int64_t>> expected, found;
    for (int64_t element = 0; element < spec.numel(); ++element) {
      const int64_t place = offset + element / columns * stride + element % columns;
      if (place >= from && place < to) expected.emplace_back(element, place);
    }
    for (const ElementRange& range :
         PlacedTensor{&spec, offset, Padding::kForTensorCores}.element_ranges(from, to)) {
      for (int64_t i = 0; i < range.numel; ++i) found.emplace_back(range.first + i, range.offset + i);
    }
    REQUIRE(found == expected);
  }
}

TEST_CASE("Padding takes memory, and does not count as parameters") {
  const std::vector<UnitSpec> units{{.params = {{.tensors = {{.shape = {5, 9}}, {.shape = {3, 9}}}}}}};
  const Plan plan = plan_inference(units, DType::kBf16, Padding::kForTensorCores);
  CHECK(plan.parameter_count == 72);
  CHECK(plan.units[0].numel == int64_t{2} * 8 * 16);
}

TEST_CASE("A feed-forward layer's padding gets no gradient and moves no dropout mask, under any activation") {
  const DropoutKeys keys({1, 2, 3}, at::kCPU);
  const auto function =
      GENERATE(Activation::kRelu, Activation::kGelu, Activation::kGeluTanh, Activation::kSilu);
  const bool gated = GENERATE(false, true);
  const auto results = [&](Padding padding) {
    const auto linear = [&](int64_t out, int64_t in) {
      return ops::Linear{with_padding(wavy({out, in}), padding), with_padding(wavy({out}), padding)};
    };
    std::vector up{linear(13, 6)};
    if (gated) up.push_back(linear(13, 6));
    const ops::Linear down = linear(6, 13);
    const at::Tensor x = wavy({3, 6}).requires_grad_();
    const at::Tensor y = ops::feed_forward(x, up, {function, gated}, keys.at(0.5, 0), down);
    y.backward(wavy({3, 6}));
    std::vector<at::Tensor> all{y, x.grad()};
    for (const ops::Linear& layer : {up.front(), up.back(), down}) {
      for (const Weight& weight : {layer.weight, layer.bias}) {
        CHECK(has_zero_padding(weight));
        all.push_back(weight.unpadded().grad);
      }
    }
    return all;
  };
  const auto expected = results(Padding::kNone), found = results(Padding::kForTensorCores);
  for (size_t i = 0; i < found.size(); ++i) CHECK(found[i].allclose(expected[i], 1e-5, 1e-5));
}

TEST_CASE("A feed-forward layer in tiles gives the same gradients, with padding and without its result") {
  const DropoutKeys keys({1, 2, 3, 4, 5, 6, 7}, at::kCPU);
  const Padding padding = GENERATE(Padding::kNone, Padding::kForTensorCores);
  const auto results = [&](ops::Recomputing recomputing, int64_t tile_rows) {
    const auto linear = [&](int64_t out, int64_t in) {
      ops::Linear layer{with_padding(wavy({out, in}), padding), with_padding(wavy({out}), padding)};
      layer.weight.accumulates = layer.bias.accumulates = false;
      return layer;
    };
    const ops::Linear gate = linear(13, 6), up = linear(13, 6), down = linear(6, 13);
    const at::Tensor x = wavy({7, 6}).requires_grad_();
    const at::Tensor y = ops::feed_forward(x, {gate, up}, {Activation::kSilu, true}, keys.at(0.5, 0), down,
                                           recomputing, tile_rows);
    ops::dropout_add(y, keys.at(0.25, 1), x).backward(wavy({7, 6}));
    return std::vector{
        x.grad(), gate.weight.grad, up.weight.grad, up.bias.grad, down.weight.grad, down.bias.grad, y};
  };
  const auto expected = results(ops::Recomputing::kNo, 7);
  for (const auto recomputing : {ops::Recomputing::kWithResult, ops::Recomputing::kWithoutResult}) {
    for (const int64_t tile_rows : {1, 3, 7}) {
      auto found = results(recomputing, tile_rows);
      if (recomputing == ops::Recomputing::kWithoutResult) found.pop_back();
      for (size_t i = 0; i < found.size(); ++i) CHECK(found[i].allclose(expected[i], 1e-5, 1e-5));
    }
  }
}

TEST_CASE("A vocabulary's padding is never predicted, even where every true logit is below its zero") {
  const at::Tensor x = wavy({4, 6}), matrix = wavy({11, 6}), bias = wavy({11}).sub(50);
  const at::Tensor logits = x.mm(matrix.t()).add(bias), best = logits.argmax(1);
  const ops::Linear head{with_padding(matrix, Padding::kForTensorCores),
                         with_padding(bias, Padding::kForTensorCores)};
  const double loss = -logits.log_softmax(1).gather(1, best.unsqueeze(1)).sum().item<double>();
  const at::Tensor scores = ops::head_scores(x, {head}, best, 1);
  CHECK(scores[0].item<double>() == Approx(loss).epsilon(1e-4));
  CHECK(scores[1].item<double>() == 4);
  CHECK(ops::head_loss(x, {head}, best, 1).detached().item<double>() == Approx(loss).epsilon(1e-4));
  CHECK((has_zero_padding(head.weight) && has_zero_padding(head.bias)));
  CHECK(ops::linear(x, head).sizes() == logits.sizes());
}

TEST_CASE("The labels' log-probabilities and their gradients do not change when the head is padded") {
  const at::Tensor labels = upload(std::array<int64_t, 5>{10, 0, 3, 3, 8}, at::kCPU);
  const at::Tensor x = wavy({5, 6}).requires_grad_(), matrix = wavy({11, 6}).requires_grad_();
  const at::Tensor bias = wavy({11}).sub(5).requires_grad_();
  const at::Tensor expected =
      x.mm(matrix.t()).add(bias).log_softmax(1).gather(1, labels.unsqueeze(1)).flatten();
  expected.sin().sum().backward();

  const at::Tensor input = x.detach().requires_grad_();
  const ops::Linear head{with_padding(matrix.detach(), Padding::kForTensorCores),
                         with_padding(bias.detach(), Padding::kForTensorCores)};
  const at::Tensor found = ops::label_log_probabilities(input, {head}, labels, /*chunk_rows=*/2);
  found.sin().sum().backward();
  CHECK(found.to(at::kFloat).allclose(expected, 1e-5, 1e-5));
  CHECK(input.grad().allclose(x.grad(), 1e-5, 1e-5));
  CHECK(head.weight.unpadded().grad.allclose(matrix.grad(), 1e-5, 1e-5));
  CHECK(head.bias.unpadded().grad.allclose(bias.grad(), 1e-5, 1e-5));
  CHECK((has_zero_padding(head.weight) && has_zero_padding(head.bias)));
}

}  // namespace
}  // namespace strain::test
