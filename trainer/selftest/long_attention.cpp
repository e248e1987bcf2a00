// Checks attention at the lengths and head widths of real models. Each width has its own kernel on a GPU, and
// only long sequences span many of a kernel's tiles.
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "trainer/ops/attention.h"
#include "trainer/ops/dtype.h"
#include "trainer/selftest/checks.h"
#include "trainer/selftest/tensors.h"
#include "trainer/zero/slot.h"

namespace strain::selftest {
namespace {

constexpr int64_t kHeads = 2;

// Only one query in this many is compared and given a gradient, which keeps the definition cheap. It is
// prime, so that those queries fall on every place within a tile.
constexpr int64_t kQueryStride = 17;

constexpr std::array kSlopes{0.8F, 0.004F}, kSinks{4.0F, 7.0F};

struct LongAttention {
  const char* name;
  int64_t width;
  std::vector<int64_t> lengths;
  int64_t group = 1;
  int64_t window = 0;
  bool alibi = false;
  bool causal = true;
  float soft_cap = 0;
  bool sinks = false;

  // This is larger than a model's usual scale, so that a few keys decide each result.
  float scale() const { return 8 / std::sqrt(static_cast<float>(width)); }
  int64_t rows() const { return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}); }
};

// Returns the positions that are compared. They always include the last one.
at::Tensor compared_places(int64_t length) {
  return at::arange((length - 1) % kQueryStride, length, kQueryStride, at::kLong);
}

at::Tensor compared_rows(const LongAttention& shape) {
  std::vector<at::Tensor> rows;
  for (int64_t start = 0; const int64_t length : shape.lengths) {
    rows.push_back(compared_places(length).add(start));
    start += length;
  }
  return at::cat(rows);
}

// Returns the compared rows of one sequence's result. It shares no code with the op, which does not compute
// ALiBi by the plain formula.
at::Tensor attend_by_definition(const LongAttention& shape, const at::Tensor& sequence) {
  const at::Tensor places = compared_places(sequence.size(0));
  const at::Tensor behind = places.unsqueeze(1).sub(at::arange(sequence.size(0), at::kLong)).to(at::kDouble);
  const std::vector<at::Tensor> heads = sequence.split(shape.width, 1);
  std::vector<at::Tensor> results;
  for (int64_t head = 0; head < kHeads; ++head) {
    const at::Tensor& keys = heads[kHeads + head / shape.group];
    const at::Tensor& values = heads[kHeads + (kHeads + head) / shape.group];
    at::Tensor scores = heads[head].index_select(0, places).mm(keys.t()).mul(shape.scale());
    if (shape.soft_cap != 0) scores = scores.div(shape.soft_cap).tanh().mul(shape.soft_cap);
    if (shape.alibi) scores = scores.sub(behind, kSlopes.at(head));
    if (shape.causal) scores = scores.masked_fill(behind.lt(0), -INFINITY);
    if (shape.window > 0) scores = scores.masked_fill(behind.abs().ge(shape.window), -INFINITY);
    if (shape.sinks) scores = at::cat({scores, scores.new_full({scores.size(0), 1}, kSinks.at(head))}, 1);
    results.push_back(scores.softmax(1).narrow(1, 0, values.size(0)).mm(values));
  }
  return at::cat(results, 1);
}

// The compared rows of the result, and the gradients of all queries, keys and values.
using Passes = std::array<at::Tensor, 4>;

Passes with_gradients(const LongAttention& shape, const at::Tensor& result, const at::Tensor& input) {
  const std::vector<at::Tensor> parts = ops::AttentionInputs{input.grad().cpu()}.split(shape.group);
  return {result, parts[0], parts[1], parts[2]};
}

Passes expected_passes(const LongAttention& shape, const at::Tensor& input) {
  const at::Tensor x = input.detach().requires_grad_();
  std::vector<at::Tensor> results;
  for (const at::Tensor& sequence : x.split_with_sizes(shape.lengths))
    results.push_back(attend_by_definition(shape, sequence));
  const at::Tensor y = at::cat(results);
  y.backward(noise(y.sizes(), 2));
  return with_gradients(shape, y, x);
}

Passes found_passes(const LongAttention& shape, const at::Tensor& input, DType dtype, at::Device side) {
  const auto put = [&](const at::Tensor& values) { return values.to(scalar_type_of(dtype)).to(side); };
  const at::Tensor x = put(input).requires_grad_(), rows = compared_rows(shape);
  const Sequences sequences(shape.lengths, side);
  const at::Tensor y = ops::attention({.queries = x,
                                       .slopes = shape.alibi ? upload(kSlopes, side) : at::Tensor(),
                                       .sinks = shape.sinks ? upload(kSinks, side) : at::Tensor()},
                                      {.heads = kHeads,
                                       .queries = &sequences,
                                       .keys = &sequences,
                                       .causal = shape.causal,
                                       .group = shape.group,
                                       .scale = shape.scale(),
                                       .window = shape.window,
                                       .soft_cap = shape.soft_cap});
  y.backward(put(input.new_zeros(y.sizes()).index_copy_(0, rows, noise({rows.numel(), y.size(1)}, 2))));
  return with_gradients(shape, y.detach().cpu().index_select(0, rows), x);
}

Finding check_long_attention(const Device& device, const LongAttention& shape) {
  constexpr std::array kNames{"output", "queries' gradient", "keys' gradient", "values' gradient"};
  const at::Tensor input = noise({shape.rows(), (kHeads + 2 * kHeads / shape.group) * shape.width}, 1);
  const Passes expected = expected_passes(shape, input);
  // On a GPU a score holds ALiBi's slope times the key's position, and is rounded to fp32 at that size.
  const double largest_score =
      shape.alibi ? kSlopes[0] * static_cast<double>(std::ranges::max(shape.lengths)) : 0;
  const double rounding = 2 * largest_score * std::numeric_limits<float>::epsilon();

  WorstError worst;
  // The CPU's kernel divides its work alike in every precision, and is slow enough to run once.
  for (const DType dtype : device.is_gpu() ? precisions(device) : std::vector{DType::kFp32}) {
    const Passes found = found_passes(shape, input, dtype, torch_device(device));
    for (size_t i = 0; i < kNames.size(); ++i) {
      worst.add(distance(found[i], expected[i]), bound_of(dtype) + rounding,
                fmt::format("the {} in {}", kNames[i], name_of(dtype)));
    }
  }
  return worst.finding();
}

}  // namespace

std::vector<Check> long_attention_checks(Device& device) {
  const std::array<LongAttention, 9> shapes{{
      {.name = "long attention, width 64", .width = 64, .lengths = {515, 1, 300}, .causal = false},
      {.name = "long ALiBi, width 80", .width = 80, .lengths = {259, 2100}, .alibi = true},
      {.name = "long shared keys, width 128", .width = 128, .lengths = {2051, 130}, .group = 2},
      {.name = "long window, width 128", .width = 128, .lengths = {3, 1100}, .window = 300},
      {.name = "long window, width 256", .width = 256, .lengths = {1030, 77}, .group = 2, .window = 512},
      {.name = "long shared keys, width 512", .width = 512, .lengths = {270, 9}, .group = 2},
      {.name = "long soft cap, width 256", .width = 256, .lengths = {9, 530}, .group = 2, .soft_cap = 4},
      {.name = "long sinks, width 64",
       .width = 64,
       .lengths = {400, 70},
       .group = 2,
       .window = 128,
       .sinks = true},
      {.name = "long two-sided window", .width = 64, .lengths = {70, 400}, .window = 65, .causal = false},
  }};
  std::vector<Check> checks;
  checks.reserve(shapes.size());
  for (const LongAttention& shape : shapes)
    checks.push_back({shape.name, [&device, shape] { return check_long_attention(device, shape); }});
  return checks;
}

}  // namespace strain::selftest
