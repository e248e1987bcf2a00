// Compares each op, both fused and plain, with a definition in fp64 that shares no code with either.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/stack.h>

#include <numbers>
#include <numeric>
#include <variant>

#include "tests/unit/compute/instruction_sets.h"
#include "tests/unit/compute/tensors.h"
#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/switches.h"
#include "trainer/ops/attention_method.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/loss.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/product.h"
#include "trainer/ops/several_gradients.h"
#include "trainer/ops/uncleared.h"

namespace strain::test {

// The linker's --wrap sends the ops' calls of cpu::has_bf16_products() to the second function.
bool real_has_bf16_products() __asm__("__real__ZN6strain3cpu17has_bf16_productsEv");
bool pretended_has_bf16_products() __asm__("__wrap__ZN6strain3cpu17has_bf16_productsEv");

namespace {

bool widens_bf16 = !real_has_bf16_products();

using Tensors = std::vector<at::Tensor>;
using OpResult = std::variant<at::Tensor, ops::LossTerm>;
using Op = std::function<OpResult(const Tensors& inputs, const Weight& weight)>;

// Returns values that bf16 holds exactly, so that every precision starts from the same numbers.
at::Tensor sample(at::IntArrayRef shape, double scale = 1) {
  static const at::Generator generator = at::detail::createCPUGenerator(1);
  return at::randn(shape, generator).mul(scale).to(at::kBFloat16).to(at::kDouble);
}

struct Case {
  Tensors inputs;
  at::Tensor weight = sample({1});
  bool last_is_fp32 = false;
};

// Returns the output, the weight's gradient and each input's gradient.
Tensors differentiate(const Op& op, const Case& given, at::ScalarType type) {
  const at::ScalarType wide = type == at::kDouble ? type : at::kFloat;
  Tensors inputs;
  for (const at::Tensor& input : given.inputs) {
    const bool stays_wide = given.last_is_fp32 && &input == &given.inputs.back();
    inputs.push_back(input.to(stays_wide ? wide : type).detach().requires_grad_());
  }
  const Weight weight{given.weight.to(type), given.weight.new_zeros(given.weight.sizes(), wide), true};
  const OpResult result = op(inputs, weight);
  const auto* loss = std::get_if<ops::LossTerm>(&result);
  const at::Tensor output = loss != nullptr ? loss->detached() : std::get<at::Tensor>(result);
  const at::Tensor upstream = at::arange(output.numel(), at::kDouble).cos().to(at::kBFloat16);
  loss != nullptr ? loss->backward()
                  : output.backward(upstream.to(output.scalar_type()).view(output.sizes()));
  Tensors results{output, weight.grad};
  for (const at::Tensor& input : inputs) results.push_back(input.grad());
  return results;
}

// The bounds are a few roundings of each precision.
void check(const Op& op, const Op& definition, const Case& given) {
  const Tensors expected = differentiate(definition, given, at::kDouble);
  for (const auto& [type, bound] :
       {std::pair{at::kFloat, 16 * 0x1p-24}, {at::kBFloat16, 4 * 0x1p-9}, {at::kHalf, 4 * 0x1p-12}}) {
    const Tensors found = differentiate(op, given, type);
    for (size_t i = 0; i < found.size(); ++i) {
      INFO("result " << i << " in " << type);
      CHECK(relative_error(found[i], expected[i]) < bound);
    }
  }
}

void check_fused(const Op& op, const Op& definition, const Case& given) {
  on_each_instruction_set([&] { check(op, definition, given); });
}

Dropout dropout_at(float rate) {
  static const std::vector<uint64_t> keys = [] {
    std::vector<uint64_t> all(1000);
    std::iota(all.begin(), all.end(), 99);
    return all;
  }();
  return {rate, keys.data(), 5};
}

at::Tensor mask_of(const Dropout& dropout, int64_t first_row, at::IntArrayRef shape, uint64_t head = 0) {
  at::Tensor mask = at::empty(shape, at::kDouble);
  auto* next = mask.data_ptr<double>();
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      const bool kept = draw(derive(dropout.key(first_row + row), head), column) >= dropout.threshold();
      *next++ = kept ? 1 / (1 - double{dropout.rate}) : 0;
    }
  }
  return mask;
}

at::Tensor attention_by_definition(const ops::AttentionInputs& in, const ops::AttentionShape& shape) {
  const int64_t width = in.queries.size(1) / (shape.group + 2) * shape.group;
  const Tensors parts = (in.keys_values.defined() ? in.keys_values : in.queries.slice(1, width)).chunk(2, 1);
  const at::Tensor all_queries = in.keys_values.defined() ? in.queries : in.queries.slice(1, 0, width);
  Tensors sequences;
  for (int64_t s = 0; s < shape.queries->count(); ++s) {
    Tensors heads;
    for (int64_t head = 0; head < shape.heads; ++head) {
      const auto select = [&](const at::Tensor& rows, const Sequences& side, int64_t shared_by) {
        return rows.slice(0, side.starts()[s], side.starts()[s + 1])
            .chunk(shape.heads / shared_by, 1)[head / shared_by];
      };
      at::Tensor scores = select(all_queries, *shape.queries, 1)
                              .mm(select(parts[0], *shape.keys, shape.group).t())
                              .mul(shape.scale);
      const at::Tensor positions = at::arange(scores.size(1), at::kLong);
      const at::Tensor distance = positions.sub(positions.slice(0, -scores.size(0)).unsqueeze(1));
      if (in.bias.defined()) scores = scores.add(in.bias[head].take(distance.add(in.bias.size(1) / 2)));
      if (in.slopes.defined()) scores = scores.sub(distance.abs().mul(in.slopes[head].to(at::kDouble)));
      if (shape.window > 0) scores = scores.masked_fill(distance.le(-shape.window), -INFINITY);
      if (shape.causal) scores = scores.masked_fill(distance.gt(0), -INFINITY);
      const at::Tensor mask = mask_of(shape.dropout, shape.queries->starts()[s], scores.sizes(), head);
      heads.push_back(scores.softmax(1).mul(mask).mm(select(parts[1], *shape.keys, shape.group)));
    }
    sequences.push_back(at::cat(heads, 1));
  }
  return at::cat(sequences);
}

}  // namespace

bool pretended_has_bf16_products() { return !widens_bf16; }

TEST_CASE("A linear layer gives the same with bf16 operands widened or not") {
  widens_bf16 = GENERATE(false, true);
  const Op definition = [](const Tensors& x, const Weight& w) { return x[0].mm(ops::tracked(w).t()); };
  const Case given{{sample({37, 70})}, sample({45, 70})};
  check([](const Tensors& x, const Weight& w) { return ops::linear(x[0], {w}); }, definition, given);

  const Case with_bias{given.inputs, sample({45})};
  const auto matrix = [&](const Weight& bias) { return given.weight.to(bias.value.scalar_type()); };
  check(
      [&](const Tensors& x, const Weight& b) {
        return ops::linear(x[0], {{matrix(b)}, b});
      },
      [&](const Tensors& x, const Weight& b) { return x[0].mm(matrix(b).t()).add(ops::tracked(b)); },
      with_bias);
  check([](const Tensors& x, const Weight& w) { return ops::linear(x[0], ops::Linear{w}.transposed()); },
        [](const Tensors& x, const Weight& w) { return x[0].mm(ops::tracked(w)); },
        {given.inputs, sample({70, 45})});

  // The gradient of a weight that does not accumulate has the weight's own precision, and is overwritten.
  const Weight once{given.weight.to(at::kBFloat16), given.weight.to(at::kBFloat16)};
  const at::Tensor dy = sample({37, 45});
  ops::add_weight_gradient(once, dy.to(at::kBFloat16), given.inputs[0].to(at::kBFloat16));
  CHECK(relative_error(once.grad, dy.t().mm(given.inputs[0])) < 0x1p-8);
}

TEST_CASE("Products that are large enough for oneDNN, or for several terms, match their definition") {
  widens_bf16 = GENERATE(false, true);
  check([](const Tensors& x, const Weight& w) { return ops::linear(x[0], {w}); },
        [](const Tensors& x, const Weight& w) { return x[0].mm(ops::tracked(w).t()); },
        {{sample({33, 1500})}, sample({1501, 1500})});
}

TEST_CASE("A widened product is exact on whole numbers, in any layout, shape and number of threads") {
  widens_bf16 = true;
  const at::ScalarType type = GENERATE(at::kBFloat16, at::kHalf);
  const auto [rows, depth, columns] = GENERATE(
      table<int64_t, int64_t, int64_t>({{0, 3, 5}, {3, 0, 5}, {1, 1, 1}, {17, 33, 65}, {391, 259, 523}}));
  const auto whole = [&](at::IntArrayRef shape) { return sample(shape, 3).round().to(type); };
  const auto layouts = [&](int64_t m, int64_t n) {
    return Tensors{whole({m, n + 3}).narrow(1, 1, n), whole({n, m}).t(), whole({m, n, 2}).select(2, 1)};
  };
  const int threads = cpu::thread_count();
  for (const at::Tensor& a : layouts(rows, depth)) {
    for (const at::Tensor& b : layouts(depth, columns)) {
      const at::Tensor bias = whole({b.size(1)}), exact = a.to(at::kDouble).mm(b.to(at::kDouble));
      on_each_instruction_set([&] {
        cpu::set_thread_count(1);
        CHECK(ops::product(a, b, bias).equal(exact.add(bias).to(type)));
        cpu::set_thread_count(3);
        const Weight weight{{}, exact.to(at::kFloat), /*accumulates=*/true};
        ops::add_weight_gradient(weight, a.t(), b);
        CHECK(weight.grad.equal(exact.mul(2).to(at::kFloat)));
      });
    }
  }
  cpu::set_thread_count(threads);
}

TEST_CASE("An embedding adds up the gradients of a repeated row") {
  const at::Tensor ids = upload(std::array<int64_t, 5>{3, 0, 3, 6, 3}, at::kCPU);
  check([&](const Tensors&, const Weight& w) { return ops::embed(w, ids, w.value.scalar_type()); },
        [&](const Tensors&, const Weight& w) { return ops::tracked(w).index_select(0, ids); },
        {{}, sample({7, 19})});
}

TEST_CASE("A gradient that was not cleared ends as if it had been, whichever op writes it") {
  const at::Tensor dy = sample({5, 6}).to(at::kFloat), x = sample({5, 4}).to(at::kFloat);
  const at::Tensor value = sample({6, 4}).to(at::kFloat),
                   ids = upload(std::array<int64_t, 2>{3, 1}, at::kCPU);
  const std::vector<std::function<void(const Weight&)>> writers{
      [](const Weight&) {},
      [&](const Weight& w) { ops::add_weight_gradient(w, dy, x); },
      [&](const Weight& w) { ops::add_weight_gradient(w.transposed(), x, dy); },
      [&](const Weight& w) { ops::add_weight_gradient(w, dy.slice(0, 0, 0), x.slice(0, 0, 0)); },
      [&](const Weight& w) {
        ops::add_weight_gradient({{}, w.grad.slice(0, 2), w.accumulates}, dy.slice(1, 2), x);
      },
      [&](const Weight& w) { ops::embed(w, ids, at::kFloat).sum().backward(); },
      [&](const Weight& w) { ops::tracked(w).sum().backward(); },
      [&](const Weight& w) { ops::overwrite_gradient(w.grad, value); }};
  const bool accumulates = GENERATE(false, true);
  for (size_t i = 0; i < writers.size(); ++i) {
    CAPTURE(accumulates, i);
    const Weight cleared{value, value.new_zeros({6, 4}), accumulates},
        stale{value, value.new_full({6, 4}, NAN), accumulates};
    for (int use = 0; use < 2; ++use) writers[i](cleared);
    ops::with_uncleared({stale.grad}, [&] {
      for (int use = 0; use < 2; ++use) writers[i](stale);
    });
    CHECK(stale.grad.equal(cleared.grad));
  }
}

TEST_CASE("An op gets the gradients of its result's parts uncopied, plus any of the whole result") {
  const at::Tensor x = sample({3, 5}).requires_grad_(), given = sample({3, 2}), of_whole = sample({3, 5});
  Tensors found;
  const auto whole = [&] {
    return ops::with_backward_of_parts(x.detach().clone(), {3, 2}, x, [&](const Tensors& parts) {
      found = parts;
      return Tensors{at::cat(parts, 1)};
    });
  };
  ops::split_columns(whole(), {3, 2})[1].backward(given);
  CHECK(found[0].equal(given.new_zeros({3, 3})));
  CHECK(found[1].const_data_ptr() == given.const_data_ptr());

  // Parts of other widths are ATen's views, whose gradient is one of the whole.
  const at::Tensor y = whole();
  at::cat({ops::split_columns(y, {3, 2})[1], at::cat(ops::split_columns(y, {1, 4}), 1)}, 1)
      .backward(at::cat({given, of_whole}, 1));
  CHECK(found[0].equal(of_whole.slice(1, 0, 3)));
  CHECK(found[1].equal(of_whole.slice(1, 3).add(given)));
}

TEST_CASE("RMS norm matches its definition") {
  const int64_t width = GENERATE(5, 531);
  const Op definition = [](const Tensors& x, const Weight& w) {
    return x[0].div(x[0].square().mean(1, true).add(0.25).sqrt()).mul(ops::tracked(w));
  };
  const Case given{{sample({150, width})}, sample({width})};
  check_fused([](const Tensors& x, const Weight& w) { return ops::rms_norm(x[0], w, 0.25); }, definition,
              given);
  check([](const Tensors& x, const Weight& w) { return ops::plain::rms_norm(x[0], w, 0.25); }, definition,
        given);
}

TEST_CASE("RMS norm adds its offset to the weight in fp32, and scales nothing without a weight") {
  const auto normalized = [](const at::Tensor& x) {
    return x.div(x.square().mean(1, true).add(0.25).sqrt());
  };
  const Op definition = [&](const Tensors& x, const Weight& w) {
    return normalized(x[0]).mul(ops::tracked(w).add(1));
  };
  const Case given{{sample({150, 37})}, sample({37})};
  check_fused([](const Tensors& x, const Weight& w) { return ops::rms_norm(x[0], w, 0.25, 1); }, definition,
              given);
  check([](const Tensors& x, const Weight& w) { return ops::plain::rms_norm(x[0], w, 0.25, 1); }, definition,
        given);
  check_fused([](const Tensors& x, const Weight&) { return ops::rms_norm(x[0], {}, 0.25); },
              [&](const Tensors& x, const Weight&) { return normalized(x[0]); }, {given.inputs});
}

TEST_CASE("Layer norm matches its definition") {
  const int64_t width = GENERATE(5, 531);
  // The weight's two rows are the gain and the bias.
  const Op definition = [](const Tensors& x, const Weight& w) {
    const at::Tensor centred = x[0].sub(x[0].mean(1, true)), both = ops::tracked(w);
    return centred.div(centred.square().mean(1, true).add(0.25).sqrt()).mul(both[0]).add(both[1]);
  };
  const auto as_op = [](auto norm) {
    return [=](const Tensors& x, const Weight& w) {
      return norm(x[0], {w.value[0], w.grad[0], true}, {w.value[1], w.grad[1], true}, 0.25);
    };
  };
  const Case given{{sample({150, width}).add(1).to(at::kBFloat16).to(at::kDouble)}, sample({2, width})};
  check_fused(as_op(ops::layer_norm), definition, given);
  // On the CPU, ATen sums the rows of this gradient in 16 bits.
  check(as_op(ops::plain::layer_norm), definition, {{given.inputs[0].slice(0, 0, 4)}, given.weight});
}

TEST_CASE("RoPE rotates the start of the first heads, and leaves the rest unchanged") {
  const int64_t half = GENERATE(3, 40), halves_per_head = GENERATE(2, 3), head_width = halves_per_head * half;
  const at::Tensor angles = sample({9, half}, 3),
                   cos_sin = at::stack({angles.cos(), angles.sin()}).to(at::kFloat);
  const Op definition = [&](const Tensors& x, const Weight&) {
    Tensors halves = x[0].chunk(7, 1);
    for (const int64_t first : {int64_t{0}, halves_per_head}) {
      const at::Tensor a = halves[first], b = halves[first + 1];
      halves[first] = a.mul(angles.cos()).sub(b.mul(angles.sin()));
      halves[first + 1] = a.mul(angles.sin()).add(b.mul(angles.cos()));
    }
    return at::cat(halves, 1);
  };
  const Case given{{sample({9, 7 * half})}};
  check_fused([&](const Tensors& x, const Weight&) { return ops::rotate(x[0], cos_sin, 2, head_width); },
              definition, given);
  check(
      [&](const Tensors& x, const Weight&) {
        return ops::with_backward(ops::plain::rotated(x[0].detach(), cos_sin, 2, head_width, false), x[0],
                                  [&](const at::Tensor& dy) {
                                    return Tensors{ops::plain::rotated(dy, cos_sin, 2, head_width, true)};
                                  });
      },
      definition, given);
}

TEST_CASE("Dropout with a residual uses one mask in both directions") {
  const Dropout dropout = dropout_at(0.3F);
  const at::Tensor mask = mask_of(dropout, 0, {9, 37});
  check_fused([&](const Tensors& x, const Weight&) { return ops::dropout_add(x[0], dropout, x[1]); },
              [&](const Tensors& x, const Weight&) { return x[0].mul(mask).add(x[1]); },
              {{sample({9, 37}), sample({9, 37})}});

  const at::Tensor x = sample({100, 100});
  const at::Tensor plain = ops::plain::dropout_add(x, dropout);
  CHECK(plain.equal(ops::plain::dropout_add(x, dropout)));
  CHECK(plain.eq(0).sum().item<double>() == Approx(3000).margin(230));  // five standard deviations
}

TEST_CASE("Activations match their definitions, far from zero too") {
  const Activation activation{
      GENERATE(Activation::kRelu, Activation::kGeluTanh, Activation::kSilu, Activation::kGelu),
      GENERATE(false, true)};
  const Dropout dropout = dropout_at(GENERATE(0.0F, 0.2F));
  const auto definition = [&](const Tensors& in, const Weight&) {
    const at::Tensor x = in[0].slice(1, 0, 41);
    const at::Tensor inner = x.add(x.pow(3), 0.044715).mul(std::sqrt(2 / std::numbers::pi));
    const std::array values{x.relu(), x.mul(inner.tanh().add(1)).div(2), x.mul(x.sigmoid()),
                            x.mul(x.div(std::numbers::sqrt2).erf().add(1)).div(2)};
    const at::Tensor y = values.at(activation.function).mul(mask_of(dropout, 0, x.sizes()));
    return activation.gated ? y.mul(in[0].slice(1, 41)) : y;
  };
  const Case given{{sample({11, activation.gated ? 82 : 41}, GENERATE(1, 50))}};
  check_fused([&](const Tensors& x, const Weight&) { return ops::activate(x[0], activation, dropout); },
              definition, given);
  check_fused(
      [&](const Tensors& x, const Weight& w) { return ops::activate_linear(x[0], activation, dropout, {w}); },
      [&](const Tensors& x, const Weight& w) { return definition(x, w).mm(ops::tracked(w).t()); },
      {given.inputs, sample({7, 41}, 0.01)});
  if (dropout.rate > 0) return;
  check([&](const Tensors& x, const Weight&) { return ops::plain::activate(x[0], activation, dropout); },
        definition, given);
}

TEST_CASE("Attention over packed sequences matches its definition") {
  struct Layout {
    std::vector<int64_t> queries, keys;  // no keys: self-attention
    bool biased, causal;
  };
  const Layout layout =
      GENERATE(Layout{{101, 1, 17}, {}, true, false}, Layout{{3, 97, 48}, {}, true, true},
               Layout{{16, 16}, {}, true, false}, Layout{{5, 50, 2}, {33, 1, 70}, false, false},
               Layout{{1}, {21}, true, true});
  const bool self = layout.keys.empty();
  const Sequences queries(layout.queries, at::kCPU), keys(self ? layout.queries : layout.keys, at::kCPU);
  const ops::AttentionShape shape{2, &queries, &keys, layout.causal, dropout_at(GENERATE(0.0F, 0.2F))};
  const int64_t width = shape.heads * GENERATE(7, 80);

  Case given{.inputs = {sample({queries.rows(), self ? 3 * width : width}, 0.5)},
             .last_is_fp32 = layout.biased};
  if (!self) given.inputs.push_back(sample({keys.rows(), 2 * width}, 0.5));
  if (layout.biased) given.inputs.push_back(sample({shape.heads, 2 * keys.longest() - 1}));
  const auto as_op = [&](auto attention) {
    return [&, attention](const Tensors& x, const Weight&) {
      return attention({x[0], self ? at::Tensor() : x[1], layout.biased ? x.back() : at::Tensor()}, shape);
    };
  };
  check_fused(as_op(ops::attention), as_op(attention_by_definition), given);
  if (shape.dropout.rate == 0) check(as_op(ops::plain::attention), as_op(attention_by_definition), given);
  if (shape.dropout.rate > 0 || !layout.biased) return;
  set_fused(Kernel::kAttention, false);
  check(as_op([](ops::AttentionInputs inputs, const ops::AttentionShape& its_shape) {
          inputs.bias = ops::shared_bias(inputs.bias, its_shape, inputs.queries.scalar_type());
          inputs.masked_bias = ops::masked_bias(inputs.bias, *its_shape.keys);
          return ops::attention(inputs, its_shape);
        }),
        as_op(attention_by_definition), given);
  set_fused(Kernel::kAttention, true);
}

TEST_CASE("A position bias stays a table for long sequences, and tiles then agree with the CPU's kernel") {
  const Sequences sequences(std::array<int64_t, 3>{3, ops::kLongestForDenseBias + 1, 40}, at::kCPU);
  const ops::AttentionShape shape{1, &sequences, &sequences, GENERATE(false, true), dropout_at(0)};
  const Case given{.inputs = {sample({sequences.rows(), 24}, 0.5), sample({1, 2 * sequences.longest() - 1})},
                   .last_is_fp32 = true};
  const auto as_op = [&](auto attention) {
    return [&, attention](const Tensors& x, const Weight&) { return attention({x[0], {}, x[1]}, shape); };
  };
  set_fused(Kernel::kAttention, false);
  CHECK(ops::masked_bias(ops::shared_bias(given.inputs[1], shape, at::kFloat), sequences).dim() == 2);
  set_fused(Kernel::kAttention, true);
  // The CPU's kernel has been compared with the definition, and is much faster.
  const Tensors expected = differentiate(as_op(ops::attention), given, at::kFloat);
  const Tensors found = differentiate(as_op(ops::plain::attention), given, at::kFloat);
  for (const size_t result : {0, 2, 3}) CHECK(relative_error(found[result], expected[result]) < 32 * 0x1p-24);
}

TEST_CASE("Causal attention with shared keys, a window or ALiBi matches its definition") {
  // When the keys are passed separately, the queries are the next tokens of a generation.
  const bool generating = GENERATE(false, true), alibi = GENERATE(false, true);
  const Sequences keys(std::array<int64_t, 3>{300, 1, 17}, at::kCPU),
      next(std::array<int64_t, 3>{1, 1, 1}, at::kCPU);
  const ops::AttentionShape shape{.heads = 6,
                                  .queries = generating ? &next : &keys,
                                  .keys = &keys,
                                  .causal = true,
                                  .dropout = dropout_at(0),
                                  .group = alibi ? 1 : 3,
                                  .scale = 0.3F,
                                  .window = alibi ? 0 : GENERATE(0, 21)};
  const int64_t width = shape.heads * 10, key_width = width / shape.group;
  const Case given{generating ? Tensors{sample({3, width}), sample({keys.rows(), 2 * key_width})}
                              : Tensors{sample({keys.rows(), width + 2 * key_width})}};
  // The slopes are small. Otherwise slope x position would use up the last bits of fp32 in the plain op.
  const at::Tensor slopes = alibi ? at::arange(1, 7, at::kFloat).div(210) : at::Tensor();
  const auto as_op = [&](auto attention) {
    return [&, attention](const Tensors& x, const Weight&) {
      return attention({x[0], generating ? x[1] : at::Tensor(), {}, slopes}, shape);
    };
  };
  check_fused(as_op(ops::attention), as_op(attention_by_definition), given);
  check(as_op(ops::plain::attention), as_op(attention_by_definition), given);
}

TEST_CASE("ALiBi in extra columns is right in bf16 for BTLM's steepest slope at its full length") {
  const Sequences keys(std::array<int64_t, 1>{8192}, at::kCPU), next(std::array<int64_t, 1>{3}, at::kCPU);
  const ops::AttentionShape shape{.heads = 1,
                                  .queries = &next,
                                  .keys = &keys,
                                  .causal = true,
                                  .dropout = dropout_at(0),
                                  .scale = 1 / 80.0F};
  const at::Tensor queries = sample({3, 80}, 3), rest = sample({8192, 160}, 3), slope = at::full({1}, 0.8409);
  CHECK(relative_error(
            ops::plain::attention({queries.to(at::kBFloat16), rest.to(at::kBFloat16), {}, slope}, shape),
            attention_by_definition({queries, rest, {}, slope}, shape)) < 4 * 0x1p-9);
}

TEST_CASE("The fused head gives the loss and gradients of cross-entropy, in one chunk or several") {
  constexpr int64_t kRows = 23, kVocabulary = 1237;
  const at::Tensor labels = at::arange(kRows, at::kLong).mul(kVocabulary - 1).remainder(kVocabulary);
  const int64_t chunk_rows = GENERATE(kRows + 1, 5);
  const float cap = GENERATE(0.0F, 2.5F);
  const auto loss_of = [&](const at::Tensor& logits) {
    return (cap == 0 ? logits : logits.div(cap).tanh().mul(cap))
        .log_softmax(1)
        .gather(1, labels.unsqueeze(1))
        .sum()
        .neg();
  };
  check_fused(
      [&](const Tensors& x, const Weight& w) {
        return ops::head_loss(x[0], {{w}, cap}, labels, 0.3, chunk_rows);
      },
      [&](const Tensors& x, const Weight& w) { return loss_of(x[0].mm(ops::tracked(w).t())).mul(0.3); },
      {{sample({kRows, 20}, 0.3)}, sample({kVocabulary, 20})});

  const at::Tensor exact = sample({kRows, kVocabulary}, 3).requires_grad_();
  const at::Tensor logits = exact.detach().to(at::kFloat);
  loss_of(exact).mul(0.25).backward();
  CHECK(relative_error(ops::plain::cross_entropy(logits, labels, 0.25, cap).sum(), loss_of(exact)) < 1e-6);
  CHECK(relative_error(logits, exact.grad()) < 1e-6);
}

TEST_CASE("The fused loss cannot be used in a way that would give a wrong gradient") {
  const at::Tensor x = sample({3, 4}).to(at::kFloat).requires_grad_(), labels = at::arange(3, at::kLong);
  const at::Tensor matrix = sample({5, 4}).to(at::kFloat);
  const ops::Head head{{{matrix, matrix.new_zeros({5, 4}), /*accumulates=*/true}}};
  const ops::LossTerm loss = ops::head_loss(x, head, labels, 1);
  STATIC_REQUIRE_FALSE(std::is_constructible_v<at::Tensor, ops::LossTerm>);
  CHECK_THROWS_WITH(ops::run_backward({}, {}, std::array{ops::LossTerm(loss.detached().square())}),
                    has("has no gradient"));
  CHECK_THROWS_WITH(ops::head_loss(x, {{{matrix, head.layer.weight.grad}}}, labels, 1),
                    has("persistent unit"));
  const at::NoGradGuard no_grad;
  CHECK_THROWS_WITH(ops::head_loss(x, head, labels, 1), has("without gradients"));
}

TEST_CASE("The labels' log-probabilities have the gradients of their definition, in one chunk or several") {
  constexpr int64_t kRows = 23, kVocabulary = 1237;
  const at::Tensor labels = at::arange(kRows, at::kLong).mul(kVocabulary - 1).remainder(kVocabulary);
  const int64_t chunk_rows = GENERATE(kRows + 1, 5);
  const Op op = [&](const Tensors& x, const Weight& w) {
    return ops::label_log_probabilities(x[0], {{w}}, labels, chunk_rows);
  };
  const Op definition = [&](const Tensors& x, const Weight& w) {
    return x[0].mm(ops::tracked(w).t()).log_softmax(1).gather(1, labels.unsqueeze(1)).flatten();
  };
  const Case given{{sample({kRows, 20}, 0.3)}, sample({kVocabulary, 20})};
  check_fused(op, definition, given);
  set_fused(Kernel::kLoss, false);
  check(op, definition, given);
  set_fused(Kernel::kLoss, true);
}

TEST_CASE("A NaN in the input of a fused op reaches its output") {
  const Sequences rows(std::array<int64_t, 1>{20}, at::kCPU);
  const at::Tensor x = sample({20, 24}).to(at::kFloat);
  x[4][2].fill_(NAN);
  const auto has_nan = [](const at::Tensor& values) { return values.isnan().any().item<bool>(); };
  const at::NoGradGuard no_grad;
  on_each_instruction_set([&] {
    CHECK(has_nan(ops::attention({x}, {1, &rows, &rows})));
    CHECK(has_nan(ops::activate(x, {Activation::kRelu}, {})));
    CHECK(has_nan(ops::activate(x, {Activation::kGeluTanh}, {})));
    CHECK(has_nan(ops::activate(x, {Activation::kGelu}, {})));
    CHECK(has_nan(ops::head_loss(x.new_ones({1, 24}), {{{x}}}, upload(std::array<int64_t, 1>{0}, at::kCPU), 1)
                      .detached()));
  });
}

}  // namespace strain::test
