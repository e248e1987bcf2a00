// Compares both chunked forms of the gated delta rule with its definition, token by token in fp64.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randn.h>

#include "trainer/kernels/switches.h"
#include "trainer/ops/delta_chunks.h"
#include "trainer/ops/plain_delta.h"

// LibTorch replaces the macro CHECK if it is included after Catch2.
#undef CHECK
#include "tests/unit/compute/instruction_sets.h"
#include "tests/unit/compute/tensors.h"

namespace strain::test {
namespace {

using Tensors = std::vector<at::Tensor>;

constexpr DeltaHeads kOddHeads{.key_heads = 2, .value_heads = 4, .key_width = 19, .value_width = 5};

// Sums of a few hundred terms in fp32 are off by about 1e-6. In 16 bits, the convolution, its activation and
// their gradients are each rounded once.
double bound_for(at::ScalarType type) {
  return type == at::kFloat ? 5e-6 : type == at::kHalf ? 2e-3 : 1.5e-2;
}

// Every precision holds these values exactly.
at::Tensor values(at::IntArrayRef shape, uint64_t seed) {
  return at::randn(shape, at::detail::createCPUGenerator(seed)).mul_(32).round_().div_(32);
}

struct PlainKernels {
  PlainKernels() { set(false); }
  ~PlainKernels() { set(true); }
  static void set(bool fused) {
    for (const Kernel kernel : {Kernel::kConvolution, Kernel::kDeltaRule}) set_fused(kernel, fused);
  }
};

struct Problem {
  Problem(const DeltaHeads& of, const std::vector<int64_t>& lengths, int64_t tap_count, double decay_rate)
      : heads(of),
        sequences(lengths, at::kCPU),
        x(values({sequences.rows(), heads.input_columns()}, 1)),
        taps(values({heads.input_columns(), 1, tap_count}, 2)),
        gates(values({sequences.rows(), 2 * heads.value_heads}, 3).sigmoid()) {
    gates.slice(1, 0, heads.value_heads).mul_(-decay_rate);
  }

  // Returns the output, and the gradients of x, the taps, the decays and the betas.
  Tensors both_passes(at::ScalarType type) const {
    const bool exact = type == at::kDouble;
    const at::ScalarType wide = exact ? at::kDouble : at::kFloat;
    const ops::DeltaInputs in{x.to(type).detach().requires_grad_(),
                              {taps.to(type), taps.new_zeros(taps.sizes(), wide), true},
                              {Activation::kSilu},
                              gates.to(wide).detach().requires_grad_()};
    const at::Tensor y = exact ? ops::plain::gated_delta_rule(in, heads, sequences)
                               : ops::gated_delta_rule(in, heads, sequences);
    y.backward(values(y.sizes(), 4).to(type));
    const Tensors by_gate = in.gates.grad().chunk(2, 1);
    return {y, in.x.grad(), in.convolution.grad, by_gate[0], by_gate[1]};
  }

  DeltaHeads heads;
  Sequences sequences;
  at::Tensor x, taps, gates;
};

void check_all(const Tensors& found, const Tensors& expected, double bound) {
  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    CHECK(relative_error(found[i], expected[i]) < bound);
  }
}

void check_both_forms(const Problem& problem, std::initializer_list<at::ScalarType> types, double slack = 1) {
  const Tensors expected = problem.both_passes(at::kDouble);
  for (const at::ScalarType type : types) {
    INFO(c10::toString(type));
    on_each_instruction_set([&] { check_all(problem.both_passes(type), expected, slack * bound_for(type)); });
    INFO("as batched products");
    const PlainKernels plain;
    check_all(problem.both_passes(type), expected, slack * bound_for(type));
  }
}

}  // namespace

// The lengths end on both sides of a chunk's and a segment's end, and the state fades slowly enough to matter
// across several chunks.
TEST_CASE("The chunked delta rule follows its definition on packed sequences") {
  check_both_forms({kOddHeads, {2, 513, 1, 64, 33, 1090}, 4, 0.02}, {at::kFloat, at::kBFloat16, at::kHalf});
  check_both_forms({{1, 1, 128, 128}, {70, 32}, 1, 0.5}, {at::kFloat});
}

// A head of a new model may lose a factor of e^-20 with each token. Its decays' gradients are then tiny, and
// would drown in the rounding errors of terms that cancel. A chunk's sums of logarithms reach a thousand, so
// their differences have three digits fewer.
TEST_CASE("A head that forgets at once has accurate gradients") {
  Problem problem(kOddHeads, {150}, 4, 1);
  problem.gates.slice(1, 0, kOddHeads.value_heads).sub_(20);
  check_both_forms(problem, {at::kFloat}, /*slack=*/20);
}

// A series for the triangle's inverse would have terms of 1e18 here.
TEST_CASE("The delta rule is stable on a run of equal tokens") {
  Problem problem(kOddHeads, {130}, 1, 0);
  problem.x = problem.x[0].expand_as(problem.x).contiguous();
  problem.gates.slice(1, kOddHeads.value_heads).fill_(0.99);
  const at::Tensor expected = problem.both_passes(at::kDouble)[0];
  CHECK(relative_error(problem.both_passes(at::kFloat)[0], expected) < bound_for(at::kFloat));
  const PlainKernels plain;
  CHECK(relative_error(problem.both_passes(at::kFloat)[0], expected) < bound_for(at::kFloat));
}

TEST_CASE("Cutting a batch into slabs changes no result") {
  const Problem p(kOddHeads, {3, 400, 128, 70, 1, 200}, 4, 0.02);
  const auto results = [&](int64_t most_chunks, size_t slab_count) {
    const std::vector<ops::DeltaSlab> slabs = ops::cut_into_slabs(p.sequences, most_chunks, at::kCPU);
    CHECK(slabs.size() == slab_count);
    const auto unset = [&](at::IntArrayRef shape) { return p.x.new_full(shape, NAN); };
    const ops::DeltaOperands operands{p.x, p.gates, unset({p.x.size(0), kOddHeads.value_columns()})};
    const ops::DeltaOperands gradients{unset(p.x.sizes()), unset(p.gates.sizes()),
                                       values(operands.output.sizes(), 4)};
    const at::Tensor states =
        unset({p.sequences.count(), kOddHeads.value_heads, kOddHeads.key_width, kOddHeads.value_width});
    ops::ChunkedDeltaRule rule(kOddHeads, slabs);
    rule.forward(operands, states);
    rule.backward(operands, gradients);
    return Tensors{operands.output, states, gradients.input, gradients.gates};
  };
  const Tensors whole = results(17, 1);
  check_all(results(3, 6), whole, 1e-6);
  check_all(results(1, 17), whole, 1e-6);
}

TEST_CASE("Single steps go on from the state that a prompt leaves") {
  constexpr int64_t kSteps = 3;
  const int64_t tap_count = GENERATE(1, 4);
  const Problem p(kOddHeads, {1 + kSteps, 70 + kSteps, 2 + kSteps}, tap_count, 0.1);
  const at::Tensor expected = p.both_passes(at::kDouble)[0];
  const at::NoGradGuard no_grad;
  const auto check_steps = [&] {
    const auto run = [&](const std::vector<int64_t>& indices, const auto& op) {
      const at::Tensor rows = upload(indices, at::kCPU);
      const at::Tensor y = op(ops::DeltaInputs{
          p.x.index_select(0, rows), {p.taps}, {Activation::kSilu}, p.gates.index_select(0, rows)});
      CHECK(relative_error(y, expected.index_select(0, rows)) < bound_for(at::kFloat));
    };
    const ops::DeltaState state{
        p.x.new_full({3, kOddHeads.value_heads, kOddHeads.key_width, kOddHeads.value_width}, NAN),
        p.x.new_full({3, tap_count - 1, kOddHeads.input_columns()}, NAN)};
    const std::span<const int64_t> starts = p.sequences.starts();
    std::vector<int64_t> prompt_rows;
    for (int64_t i = 0; i < 3; ++i) {
      for (int64_t row = starts[i]; row < starts[i + 1] - kSteps; ++row) prompt_rows.push_back(row);
    }
    const Sequences prompts(std::vector<int64_t>{1, 70, 2}, at::kCPU);
    run(prompt_rows, [&](const auto& in) { return ops::gated_delta_rule(in, kOddHeads, prompts, &state); });
    for (int64_t left = kSteps; left > 0; --left) {
      run({starts[1] - left, starts[2] - left, starts[3] - left},
          [&](const auto& in) { return ops::gated_delta_step(in, kOddHeads, state); });
    }
  };
  on_each_instruction_set(check_steps);
  const PlainKernels plain;
  check_steps();
}

}  // namespace strain::test
