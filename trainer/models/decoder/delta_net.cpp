#include "trainer/models/decoder/delta_net.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>

#include <cmath>

#include "trainer/models/costs/delta_net.h"
#include "trainer/models/kv_cache.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/padding.h"

namespace strain::decoder {
namespace {

constexpr const char* kDeltaNorm = "linear_attn.norm";

// transformers draws each head's rate of decay uniformly from 0.01 to 16, and stores its logarithm. The heads
// are interchangeable, so each takes the middle of its own share of that range.
TensorSpec log_decay_rates(std::string name, int64_t heads) {
  constexpr double kLeast = 0.01, kMost = 16;
  // These two describe the logarithm of that uniform distribution.
  TensorSpec tensor{.name = std::move(name), .shape = {heads}, .mean = 1.78F, .deviation = 0.98F};
  tensor.values.resize(heads);
  for (int64_t head = 0; head < heads; ++head) {
    const double share = (to_real(head) + 0.5) / to_real(heads);
    tensor.values[head] = static_cast<float>(std::log(std::lerp(kLeast, kMost, share)));
  }
  return tensor;
}

// Returns ops::DeltaInputs::gates.
at::Tensor delta_gates(const at::Tensor& x, const Weights& w) {
  const std::vector<at::Tensor> halves = ops::linear(x, w.linear("delta_gates")).to(at::kFloat).chunk(2, 1);
  const at::Tensor rates = ops::tracked(w["A_log"]).to(at::kFloat).exp().neg();
  return at::cat({at::softplus(halves[0].add(ops::tracked(w["dt_bias"]))).mul(rates), halves[1].sigmoid()},
                 1);
}

at::Tensor run_delta_rule(const ops::DeltaInputs& inputs, const DeltaHeads& heads, const Scope& scope) {
  const Sequences& sequences = scope.tokens().sequences;
  KvCache* const cache = scope.batch().cache;
  return cache != nullptr ? cache->gated_delta_rule(scope.block(), inputs, heads, sequences)
                          : ops::gated_delta_rule(inputs, heads, sequences);
}

}  // namespace

// The projections of the input are three GEMMs and not one, since the backward pass keeps only the first's
// result as it is. As in transformers' Trainer, only the norm and dt_bias have no weight decay.
void DeltaNet::add_parameters(const LayerParameters& layer) const {
  const std::string path = layer.path + "linear_attn.";
  const int64_t count = heads.value_heads;
  layer.add_linear("delta_qkv", {{"linear_attn.in_proj_qkv", heads.input_columns()}}, width);
  layer.add_linear("delta_z", {{"linear_attn.in_proj_z", heads.value_columns()}}, width);
  layer.add_linear("delta_gates", {{"linear_attn.in_proj_a", count}, {"linear_attn.in_proj_b", count}},
                   width);
  layer.unit.add("convolution", {{TensorSpec{path + "conv1d.weight",
                                             {heads.input_columns(), 1, taps},
                                             0,
                                             static_cast<float>(layer.deviation)}}});
  layer.unit.add("A_log", {{log_decay_rates(path + "A_log", count)}});
  layer.unit.add("dt_bias", {{TensorSpec{path + "dt_bias", {count}, 1}}, /*decay=*/false});
  Norm{epsilon}.add_to(layer, kDeltaNorm, heads.value_width);
  layer.add_linear("delta_out", {{"linear_attn.out_proj", width}}, heads.value_columns());
}

at::Tensor DeltaNet::forward(const at::Tensor& x, LayerContext& context) const {
  const Weights& w = context.weights;
  const ops::Linear out = w.linear("delta_out");
  at::Tensor y = run_delta_rule(
      {ops::linear(x, w.linear("delta_qkv")), w["convolution"], {activation}, delta_gates(x, w)}, heads,
      context.scope);
  y = ops::pad_input(Norm{epsilon}(y, w[kDeltaNorm], heads.value_width), out.weight);
  // silu(z) times the normalized output is a gated activation, as in a feed-forward layer.
  y = at::cat({ops::pad_input(ops::linear(x, w.linear("delta_z")), out.weight), y}, 1);
  return ops::activate_linear(y, {Activation::kSilu, /*gated=*/true}, {}, out);
}

LayerCost DeltaNet::cost() const { return {delta_net_cost(width, heads, taps)}; }

}  // namespace strain::decoder
