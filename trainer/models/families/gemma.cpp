// Gemma 1 to 3. They scale the embeddings, use GELU, and store each norm's weight less 1.
#include <cmath>

#include "trainer/models/decoder/config.h"

namespace strain {
namespace {

constexpr decoder::Defaults kGemma2{.vocabulary = 256000,
                                    .width = 2304,
                                    .hidden = 9216,
                                    .layers = 26,
                                    .heads = 8,
                                    .key_heads = 4,
                                    .head_width = 256,
                                    .positions = 8192,
                                    .norm_offset = 1,
                                    .tied = true,
                                    .padding = 0,
                                    .activation_key = "hidden_activation",
                                    .activation = "gelu_pytorch_tanh"};

decoder::Config read_gemma(Fields& fields, const decoder::Defaults& defaults) {
  fields.require("use_bidirectional_attention", "false");
  decoder::Config c = decoder::read_config(fields, defaults);
  c.decoder.embedding_scale = std::sqrt(c.decoder.width);
  c.attention.qkv_bias = c.attention.output_bias = fields.flag("attention_bias", false);
  return c;
}

float read_score_scale(const Fields& fields) {
  return static_cast<float>(1 / std::sqrt(fields.real("query_pre_attn_scalar", 256, 1e-9, 1e9)));
}

}  // namespace

Model make_gemma(Fields& fields) {
  decoder::Defaults defaults = kGemma2;
  defaults.width = 3072;
  defaults.hidden = 24576;
  defaults.layers = 28;
  defaults.key_heads = defaults.heads = 16;
  defaults.activation_key = "hidden_act";
  auto [model, layers, attention, mlp] = read_gemma(fields, defaults);
  // The first folders say "gelu", and mean its tanh form.
  if (mlp.activation == Activation::kGelu) mlp.activation = Activation::kGeluTanh;
  model.layers.assign(layers, decoder::norms_before(attention, mlp));
  return build(model);
}

// Every other layer slides, and both the scores and the logits have a soft cap.
Model make_gemma2(Fields& fields) {
  auto [model, layers, attention, mlp] = read_gemma(fields, kGemma2);
  model.logit_soft_cap = decoder::read_soft_cap(fields, "final_logit_softcapping", 30);
  attention.soft_cap = decoder::read_soft_cap(fields, "attn_logit_softcapping", 50);
  attention.scale = read_score_scale(fields);
  const int64_t size = decoder::read_window(fields, 4096);
  for (const int64_t window : decoder::read_windows(fields, layers, size, decoder::last_of_every(2))) {
    attention.window = window;
    model.layers.push_back(decoder::norms_around(attention, mlp));
  }
  return build(model);
}

// The queries and keys are normalized, and the layers that slide have a RoPE of their own.
Model make_gemma3(Fields& fields) {
  decoder::Defaults defaults = kGemma2;
  defaults.vocabulary = 262208;
  defaults.positions = 131072;
  defaults.rope.reset();
  auto [model, layers, attention, mlp] = read_gemma(fields, defaults);
  fields.require("attn_logit_softcapping", "null");  // transformers reads it, but does not apply it
  model.logit_soft_cap = decoder::read_soft_cap(fields, "final_logit_softcapping", 0);
  attention.scale = read_score_scale(fields);
  attention.qk_norm = decoder::Attention::QkNorm::kEachHead;
  const auto is_full = decoder::last_of_every(fields.integer("sliding_window_pattern", 6, 1, INT32_MAX));
  for (const int64_t window :
       decoder::read_windows(fields, layers, decoder::read_window(fields, 4096), is_full)) {
    const LayerRope source = window == 0
                                 ? LayerRope{decoder::kFullAttention, 1e6, "rope_theta", "rope_scaling"}
                                 : LayerRope{decoder::kSlidingAttention, 1e4, "rope_local_base_freq"};
    model.ropes.emplace(source.type, read_rope(fields, attention.head_width, model.positions, source));
    attention.rope = source.type;
    attention.window = window;
    model.layers.push_back(decoder::norms_around(attention, mlp));
  }
  return build(model);
}

}  // namespace strain
