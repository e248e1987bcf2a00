#include "trainer/models/decoder/feed_forward.h"

#include "trainer/models/costs/feed_forward.h"

namespace strain::decoder {

void FeedForward::add_parameters(const LayerParameters& layer) const {
  using Outputs = LayerParameters::Outputs;
  layer.add_linear("gate_up",
                   stored_stacked ? Outputs{{path + "gate_up_proj", 2 * hidden}}
                                  : Outputs{{path + "gate_proj", hidden}, {path + "up_proj", hidden}},
                   width, bias);
  layer.add_linear("down", {{path + "down_proj", width}}, hidden, bias);
}

at::Tensor FeedForward::forward(const at::Tensor& x, LayerContext& context) const {
  const Weights& w = context.weights;
  return ops::feed_forward(x, {w.linear("gate_up")}, {activation, /*gated=*/true}, {}, w.linear("down"),
                           context.recomputing());
}

LayerCost FeedForward::cost() const {
  return {feed_forward_cost(width, hidden, {activation, /*gated=*/true})};
}

}  // namespace strain::decoder
