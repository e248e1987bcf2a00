#include "trainer/models/decoder/dense_and_experts.h"

#include <cmath>

namespace strain::decoder {
namespace {

constexpr const char *kBeforeDense = "pre_feedforward_layernorm",
                     *kAfterDense = "post_feedforward_layernorm_1";
constexpr const char *kBeforeExperts = "pre_feedforward_layernorm_2",
                     *kAfterExperts = "post_feedforward_layernorm_2";
constexpr const char *kRouterScale = "router.scale", *kExpertScales = "router.per_expert_scale";

}  // namespace

void DenseAndExperts::add_parameters(const LayerParameters& layer) const {
  for (const char* name : {kBeforeDense, kAfterDense, kBeforeExperts, kAfterExperts})
    norm.add_to(layer, name, dense.width);
  dense.add_parameters(layer);
  layer.unit.add(kRouterScale, {{TensorSpec{layer.path + kRouterScale, {dense.width}, 1}}});
  layer.add_linear("router", {{"router.proj", experts.count}}, dense.width);
  layer.unit.add(kExpertScales, {{TensorSpec{layer.path + kExpertScales, {experts.count}, 1}}});
  experts.add_experts_to(layer);
}

at::Tensor DenseAndExperts::forward(const at::Tensor& x, LayerContext& context) const {
  const Weights& w = context.weights;
  context.ends_layer = false;  // the norms' gradients need both branches' results
  const at::Tensor logits =
      ops::linear(norm(x, w[kRouterScale]).mul(1 / std::sqrt(dense.width)), w.linear("router"));
  ops::Routing routing = experts.route(logits, context);
  const at::Tensor scales = ops::tracked(w[kExpertScales]).to(at::kFloat).expand({x.size(0), experts.count});
  routing.weights = routing.weights.mul(scales.gather(1, routing.experts));
  const at::Tensor mixed = norm(experts.mix(norm(x, w[kBeforeExperts]), routing, context), w[kAfterExperts]);
  return norm(dense.forward(norm(x, w[kBeforeDense]), context), w[kAfterDense]).add(mixed);
}

// It keeps the inputs of the router and of both branches, and the branches' results.
LayerCost DenseAndExperts::cost() const {
  return {kept_states_cost(2), experts.cost().front(), kept_states_cost(2), dense.cost().front(),
          kept_states_cost(1)};
}

}  // namespace strain::decoder
