// Mistral and Ministral, which add a sliding window to Llama, and Ministral 3.
#include "trainer/models/decoder/config.h"

namespace strain {

// transformers loads a Mistral that has "layer_types" as a Ministral, so one function serves both.
Model make_mistral(Fields& fields) {
  auto [model, layers, attention, mlp] = decoder::read_config(fields, {.vocabulary = 32000,
                                                                       .width = 4096,
                                                                       .hidden = 14336,
                                                                       .layers = 32,
                                                                       .heads = 32,
                                                                       .key_heads = 8,
                                                                       .positions = 131072});
  const auto never = [](int64_t) { return false; };
  for (const int64_t window :
       decoder::read_windows(fields, layers, decoder::read_window(fields, 4096), never)) {
    attention.window = window;
    model.layers.push_back(decoder::norms_before(attention, mlp));
  }
  return build(model);
}

// Beyond the original length, Ministral 3 makes its queries grow with their position.
Model make_ministral3(Fields& fields) {
  constexpr RopeDefaults kRope{.parameters = R"({"type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
      "mscale_all_dim": 1, "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1})"};
  auto [model, layers, attention, mlp] = decoder::read_config(fields, {.vocabulary = 131072,
                                                                       .width = 4096,
                                                                       .hidden = 14336,
                                                                       .layers = 34,
                                                                       .heads = 32,
                                                                       .key_heads = 8,
                                                                       .head_width = 128,
                                                                       .positions = 262144,
                                                                       .epsilon = 1e-5,
                                                                       .padding = 11,
                                                                       .rope = kRope});
  const Fields rope = rope_parameters(fields, kRope);
  attention.query_growth = {
      rope.real("llama_4_scaling_beta", -1, 0, 1e3),
      rope.integer("original_max_position_embeddings", model.positions, 1, kMostPositions)};
  attention.window = decoder::read_window(fields, 0);
  model.layers.assign(layers, decoder::norms_before(attention, mlp));
  return build(model);
}

}  // namespace strain
