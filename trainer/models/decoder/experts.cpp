#include "trainer/models/decoder/experts.h"

#include <fmt/core.h>

#include "trainer/models/balancing.h"
#include "trainer/models/costs/experts.h"
#include "trainer/ops/experts.h"

namespace strain::decoder {
namespace {

FeedForward shared_expert_of(const Experts& experts) {
  return {.width = experts.width,
          .hidden = experts.shared_hidden,
          .activation = experts.activation.function,
          .path = experts.path + "shared_expert."};
}

}  // namespace

void Experts::add_parameters(const LayerParameters& layer) const {
  const std::string module = layer.path + path + router;
  layer.unit.add("router", router_matrix(module, {count, width, hidden}, storage, layer.deviation));
  if (storage.biased) {
    ParamSpec& bias = layer.unit.add("router.bias", biases({{module, count}}));
    bias.tensors[0].deviation = static_cast<float>(layer.deviation);
  }
  add_experts_to(layer);
  if (shared_hidden == 0) return;
  shared_expert_of(*this).add_parameters(layer);
  layer.add_linear("shared_gate", {{path + "shared_expert_gate", 1}}, width);
}

at::Tensor Experts::forward(const at::Tensor& x, LayerContext& context) const {
  at::Tensor y = mix(x, route(ops::linear(x, context.weights.linear("router")), context), context);
  if (shared_hidden == 0) return y;
  context.ends_layer = false;  // the gate's gradient needs the shared expert's result
  const at::Tensor gate = ops::linear(x, context.weights.linear("shared_gate")).sigmoid();
  return y.addcmul(shared_expert_of(*this).forward(x, context), gate);
}

LayerCost Experts::cost() const {
  LayerCost cost{experts_cost(width, hidden, count, chosen)};
  if (shared_hidden == 0) return cost;
  // The gate's gradient needs the shared expert's output.
  cost.insert(cost.end(), {shared_expert_of(*this).cost().front(), kept_states_cost(1)});
  return cost;
}

void Experts::add_experts_to(const LayerParameters& layer) const {
  add_experts(layer.unit, "experts", layer.path + path + "experts", {count, width, hidden}, storage,
              layer.deviation);
}

// gpt-oss takes the softmax of the chosen logits alone, which equals their normalized probabilities.
ops::Routing Experts::route(const at::Tensor& logits, LayerContext& context) const {
  const at::Tensor probabilities = logits.softmax(1, at::kFloat);
  ops::Routing routing = ops::route(probabilities, chosen, normalizes, logits.scalar_type());
  if (const std::shared_ptr<Balancing>& balancing = context.scope.batch().balancing)
    routing.weights = balancing->observe(context.scope.block(), probabilities, routing);
  return routing;
}

at::Tensor Experts::mix(const at::Tensor& x, const ops::Routing& routing, LayerContext& context) const {
  const Weights& w = context.weights;
  return ops::mix_experts(x, routing, w.experts("experts.gate_up"), activation, w.experts("experts.down"),
                          context.recomputing());
}

// transformers takes either name for the number of experts.
Experts read_experts(const Fields& fields, const FeedForward& dense, int64_t count, int64_t chosen) {
  const int64_t local = fields.integer("num_local_experts", count, 1, kMostExperts);
  count = fields.integer("num_experts", local, 1, kMostExperts);
  if (fields.has("num_local_experts") && count != local)
    fields.refuse("num_experts", fmt::format("the same as \"num_local_experts\", which is {}", local));
  return {.width = dense.width,
          .hidden = dense.hidden,
          .count = count,
          .chosen = fields.integer("num_experts_per_tok", chosen, 1, count),
          .activation = {dense.activation}};
}

Model build_with_experts(const Decoder& decoder, const Experts& experts, const Fields& fields,
                         double aux_loss_coef) {
  Model model = build(decoder);
  add_routers(model, {.chosen = experts.chosen,
                      .aux_loss_coef = fields.real("router_aux_loss_coef", aux_loss_coef, 0, 1e6),
                      .outputs_logits = fields.flag("output_router_logits", false)});
  return model;
}

}  // namespace strain::decoder
