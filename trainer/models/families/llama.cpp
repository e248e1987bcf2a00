// Llama, and the families that change only a detail of it: Phi-3, Granite and SmolLM3.
#include "trainer/models/decoder/config.h"

namespace strain {
namespace {

constexpr decoder::Defaults kLlama{
    .vocabulary = 32000, .width = 4096, .hidden = 11008, .layers = 32, .heads = 32, .positions = 2048};

decoder::Config read_with_biases(Fields& fields, const decoder::Defaults& defaults) {
  decoder::Config c = decoder::read_config(fields, defaults);
  c.attention.qkv_bias = c.attention.output_bias = fields.flag("attention_bias", false);
  c.feed_forward.bias = fields.flag("mlp_bias", false);
  return c;
}

}  // namespace

Model make_llama(Fields& fields) {
  auto [model, layers, attention, mlp] = read_with_biases(fields, kLlama);
  for (const int64_t window : decoder::read_windows(fields, layers, 0, decoder::last_of_every(1))) {
    attention.window = window;
    model.layers.push_back(decoder::norms_before(attention, mlp));
  }
  return build(model);
}

// Granite scales the embeddings, the scores, each sublayer's result and the logits.
Model make_granite(Fields& fields) {
  auto [model, layers, attention, mlp] = read_with_biases(fields, kLlama);
  const auto factor = [&](const char* key) { return fields.real(key, 1, 1e-9, 1e9); };
  model.embedding_scale = factor("embedding_multiplier");
  model.residual_scale = factor("residual_multiplier");
  model.logit_scale = 1 / factor("logits_scaling");
  attention.scale = static_cast<float>(factor("attention_multiplier"));
  model.layers.assign(layers, decoder::norms_before(attention, mlp));
  return build(model);
}

// Some of SmolLM3's layers have no positions.
Model make_smollm3(Fields& fields) {
  auto [model, layers, attention, mlp] = read_with_biases(fields, {.vocabulary = 128256,
                                                                   .width = 2048,
                                                                   .hidden = 11008,
                                                                   .layers = 36,
                                                                   .heads = 16,
                                                                   .key_heads = 4,
                                                                   .positions = 32768,
                                                                   .tied = true,
                                                                   .padding = 128004,
                                                                   .rope = RopeDefaults{.base = 2e6}});
  // In spite of its name, the list has 1 for a layer with RoPE.
  const std::vector<double> listed = fields.reals("no_rope_layers", 0, 1);
  if (!listed.empty() && std::ssize(listed) < layers)
    fields.refuse("no_rope_layers", "as long as there are layers");
  const int64_t interval = fields.integer("no_rope_layer_interval", 4, 1, INT32_MAX);
  const auto has_rope = [&](int64_t i) { return listed.empty() ? (i + 1) % interval != 0 : listed[i] != 0; };
  const int64_t window = fields.flag("use_sliding_window", false) ? decoder::read_window(fields, 0) : 0;
  const std::vector<int64_t> windows = decoder::read_windows(fields, layers, window, has_rope);
  for (int64_t i = 0; i < layers; ++i) {
    decoder::Attention own = attention;
    own.window = windows[i];
    if (!has_rope(i)) own.rope.clear();
    model.layers.push_back(decoder::norms_before(own, mlp));
  }
  return build(model);
}

// Phi-3 and Phi-4 store the projections of one input as one matrix.
Model make_phi3(Fields& fields) {
  auto [model, layers, attention, mlp] = decoder::read_config(
      fields,
      {.vocabulary = 32064,
       .width = 3072,
       .hidden = 8192,
       .layers = 32,
       .heads = 32,
       .positions = 4096,
       .epsilon = 1e-5,
       .padding = 32000,
       .rope = RopeDefaults{.rotated_share = 1, .original_positions = 4096, .yarn_is_longrope = true}});
  model.residual_dropout = read_dropout(fields, "resid_pdrop", 0);
  attention.window = decoder::read_window(fields, 0);
  attention.stored_stacked = mlp.stored_stacked = true;
  model.layers.assign(layers, decoder::norms_before(attention, mlp));
  return build(model);
}

}  // namespace strain
