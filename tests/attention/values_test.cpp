// Compares attention's soft caps, sinks, windows and wide heads with a definition in fp64.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>

#include <numeric>

#include "tests/attention/variants.h"
#include "trainer/kernels/switches.h"
#include "trainer/ops/cached_attention.h"
#include "trainer/selftest/tensors.h"
// Catch2 comes last, since LibTorch has a macro CHECK too.
#include "tests/unit/compute/instruction_sets.h"

namespace strain::test {
namespace {

using selftest::noise;
using Tensors = std::vector<at::Tensor>;
using Types = std::vector<at::ScalarType>;

constexpr int64_t kHeads = 4;
const Types kCpuTypes{at::kFloat, at::kBFloat16, at::kHalf};

// The bounds are a few roundings of each precision. A sink's gradient is a sum of terms that mostly cancel.
double bound_for(at::ScalarType type, bool of_sinks = false) {
  return (of_sinks ? 4 : 1) * (type == at::kFloat  ? 16 * 0x1p-24
                               : type == at::kHalf ? 4 * 0x1p-12
                                                   : 4 * 0x1p-9);
}

// Follows transformers' eager attention for Gemma 2 and gpt-oss. `kept` is dropout's scaled mask for a single
// sequence, as [heads, queries, keys].
at::Tensor by_definition(const Tensors& given, const ops::AttentionShape& shape,
                         const at::Tensor& kept = {}) {
  const Tensors keys_values = given[1].chunk(2, 1);
  Tensors results;
  for (int64_t i = 0; i < shape.queries->count(); ++i) {
    const auto by_head = [&](const at::Tensor& rows, const Sequences& side, int64_t group) {
      const at::Tensor own = rows.narrow(0, side.starts()[i], side.length(i));
      return own.unflatten(1, {shape.heads / group, -1}).transpose(0, 1).repeat_interleave(group, 0);
    };
    at::Tensor scores = by_head(given[0], *shape.queries, 1)
                            .bmm(by_head(keys_values[0], *shape.keys, shape.group).mT())
                            .mul(shape.scale);
    if (shape.soft_cap != 0) scores = scores.div(shape.soft_cap).tanh().mul(shape.soft_cap);
    const at::Tensor positions = at::arange(scores.size(2), at::kLong);
    const at::Tensor ahead = positions.sub(positions.slice(0, -scores.size(1)).unsqueeze(1));
    if (shape.causal) scores = scores.masked_fill(ahead.gt(0), -INFINITY);
    if (shape.window > 0) scores = scores.masked_fill(ahead.abs().ge(shape.window), -INFINITY);
    if (given.size() > 2)
      scores = at::cat({scores, given[2].view({-1, 1, 1}).expand({-1, scores.size(1), 1})}, 2);
    at::Tensor probabilities = scores.softmax(2).narrow(2, 0, positions.numel());
    if (kept.defined()) probabilities = probabilities.mul(kept);
    results.push_back(
        probabilities.bmm(by_head(keys_values[1], *shape.keys, shape.group)).transpose(0, 1).flatten(1));
  }
  return at::cat(results);
}

// Returns the queries, the keys and values, and the sinks if the variant has them.
Tensors inputs_for(const Variant& variant, int64_t queries, int64_t keys) {
  Tensors given{noise({queries, kHeads * variant.width}, 1).mul(2),
                noise({keys, 2 * kHeads / variant.group * variant.width}, 2).mul(2)};
  if (variant.sinks) given.push_back(noise({kHeads}, 3).mul(2).add(1));
  return given;
}

Tensors leaves(Tensors given, at::ScalarType type, at::Device device) {
  for (at::Tensor& each : given) each = each.to(type).to(device).detach().requires_grad_();
  return given;
}

// The queries, keys and values share their rows, as they do in a model.
at::Tensor by_op(const Tensors& given, const ops::AttentionShape& shape) {
  return ops::attention(
      {.queries = at::cat({given[0], given[1]}, 1), .sinks = given.size() > 2 ? given[2] : at::Tensor()},
      shape);
}

// Returns the output and the gradients of the queries, keys, values and sinks.
Tensors both_passes(const at::Tensor& out, const Tensors& given) {
  out.backward(noise(out.sizes(), 4).to(out.scalar_type()).to(out.device()));
  const Tensors keys_values = given[1].grad().cpu().chunk(2, 1);
  Tensors results{out, given[0].grad(), keys_values[0], keys_values[1]};
  if (given.size() > 2) results.push_back(given[2].grad());
  return results;
}

void compare_passes(const Tensors& found, const Tensors& expected, at::ScalarType type) {
  for (size_t i = 0; i < expected.size(); ++i) {
    INFO("result " << i << " in " << type);
    CHECK(selftest::distance(found[i], expected[i]) < bound_for(type, i == 4));
  }
}

// The long sequence spans several tiles of every method, and the short ones share one.
void check_training(const Types& types, at::Device device) {
  for (const Variant& variant : variants()) {
    INFO(variant.name);
    const Sequences rows(std::vector<int64_t>{17, 1, variant.width > 100 ? 90 : 300, 5}, device);
    const ops::AttentionShape shape = variant.shape(kHeads, rows, rows);
    const Tensors exact = leaves(inputs_for(variant, rows.rows(), rows.rows()), at::kDouble, at::kCPU);
    const Tensors expected = both_passes(by_definition(exact, shape), exact);
    for (const at::ScalarType type : types) {
      const Tensors given = leaves(exact, type, device);
      compare_passes(both_passes(by_op(given, shape), given), expected, type);
    }
  }
}

// With the identity matrix for values, the output shows which probabilities were dropped.
void check_dropout(const Types& types, at::Device device) {
  constexpr int64_t kLength = 24;
  const std::vector<uint64_t> keys = [] {
    std::vector<uint64_t> all(kLength);
    std::iota(all.begin(), all.end(), 7);
    return all;
  }();
  const Sequences rows(std::vector{kLength}, device);
  for (Variant variant : variants()) {
    if (variant.width > 100) continue;
    INFO(variant.name);
    variant.width = kLength;
    ops::AttentionShape shape = variant.shape(kHeads, rows, rows);
    shape.dropout = {0.25F, keys.data()};
    const Tensors values = inputs_for(variant, kLength, kLength);
    Tensors showing = inputs_for(variant, kLength, kLength);
    showing[1].chunk(2, 1)[1].copy_(at::eye(kLength).repeat({1, kHeads / variant.group}));
    const auto visible = by_definition(showing, shape).ne(0).sum().item<double>();
    for (const at::ScalarType type : types) {
      const at::Tensor shown =
          by_op(leaves(showing, type, device), shape).detach().cpu().ne(0).to(at::kDouble);
      CHECK(shown.sum().item<double>() / visible == Approx(0.75).margin(0.1));
      const at::Tensor kept = shown.unflatten(1, {kHeads, -1}).transpose(0, 1).div(0.75);
      const Tensors exact = leaves(values, at::kDouble, at::kCPU), given = leaves(values, type, device);
      compare_passes(both_passes(by_op(given, shape), given),
                     both_passes(by_definition(exact, shape, kept), exact), type);
    }
  }
}

// The cache has NaNs between the sequences. There are enough of those for several tiles.
void check_generation(const Types& types, at::Device device) {
  const at::NoGradGuard no_grad;
  std::vector<int64_t> lengths{90, 1, 17}, starts{0};
  lengths.resize(40, 75);
  for (const int64_t length : lengths) starts.push_back(starts.back() + length + 3);
  const Sequences next(std::vector<int64_t>(lengths.size(), 1), device);
  const ops::CachedKeys keys(starts, lengths, device);
  for (const Variant& variant : variants()) {
    if (!variant.causal) continue;
    INFO(variant.name);
    const ops::AttentionShape shape = variant.shape(kHeads, next, keys.packed());
    const Tensors exact = inputs_for(variant, next.rows(), keys.packed().rows());
    const at::Tensor expected = by_definition(exact, shape);
    Tensors with_gaps = exact;
    with_gaps[1] =
        exact[1].new_full({starts.back(), exact[1].size(1)}, NAN).index_copy_(0, keys.rows().cpu(), exact[1]);
    for (const at::ScalarType type : types) {
      const Tensors given = leaves(with_gaps, type, device);
      const ops::AttentionInputs inputs{
          .queries = given[0], .keys_values = given[1], .sinks = variant.sinks ? given[2] : at::Tensor()};
      compare_passes({ops::cached_attention(inputs, shape, keys)}, {expected}, type);
    }
  }
}

void check_all(const Types& types, at::Device device) {
  check_training(types, device);
  check_dropout(types, device);
  check_generation(types, device);
}

TEST_CASE("The CPU's kernel matches the definition of each variant") {
  on_each_instruction_set([] { check_training(kCpuTypes, at::kCPU); });
  check_dropout(kCpuTypes, at::kCPU);
  check_generation(kCpuTypes, at::kCPU);
}

TEST_CASE("Plain attention matches the definition of each variant") {
  set_fused(Kernel::kAttention, false);
  check_all({at::kFloat, at::kBFloat16}, at::kCPU);
  set_fused(Kernel::kAttention, true);
}

TEST_CASE("Each variant's values", "[.gpu_values]") { check_all(start_gpu(), {at::kCUDA, 0}); }

TEST_CASE("A GPU matches the definition of each variant with and without flash attention") {
  pass_on_stand_in("[gpu_values]", "computing_cuda", GENERATE(80, 75));
}

TEST_CASE("A position bias is refused with a soft cap or sinks") {
  const Sequences rows(std::vector<int64_t>{3}, at::kCPU);
  const at::Tensor x = noise({3, 12}, 1).to(at::kFloat), one = x.new_ones({1});
  CHECK_THROWS_WITH(ops::attention({.queries = x, .slopes = one, .sinks = one}, {1, &rows, &rows}),
                    has("cannot be combined"));
  CHECK_THROWS_WITH(ops::attention({.queries = x, .bias = x.new_ones({1, 5})},
                                   {.heads = 1, .queries = &rows, .keys = &rows, .soft_cap = 1}),
                    has("cannot be combined"));
}

}  // namespace
}  // namespace strain::test
