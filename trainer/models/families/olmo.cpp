// OLMo 2 and 3, which normalize what each sublayer returns, and the queries and keys of all heads together.
#include "trainer/models/decoder/config.h"

namespace strain {
namespace {

decoder::Config read_olmo(Fields& fields, std::optional<RopeDefaults> rope) {
  decoder::Config c = decoder::read_config(fields, {.vocabulary = 50304,
                                                    .width = 4096,
                                                    .hidden = 11008,
                                                    .layers = 32,
                                                    .heads = 32,
                                                    .positions = 2048,
                                                    .epsilon = 1e-5,
                                                    .padding = 1,
                                                    .rope = rope});
  c.attention.qkv_bias = c.attention.output_bias = fields.flag("attention_bias", false);
  c.attention.qk_norm = decoder::Attention::QkNorm::kAllHeads;
  return c;
}

}  // namespace

Model make_olmo2(Fields& fields) {
  auto [model, layers, attention, mlp] = read_olmo(fields, RopeDefaults());
  model.layers.assign(layers, decoder::norms_after(attention, mlp));
  return build(model);
}

// Three layers in four slide. A RoPE scaling, and the base in "rope_theta", apply only to the others.
Model make_olmo3(Fields& fields) {
  auto [model, layers, attention, mlp] = read_olmo(fields, std::nullopt);
  const int64_t size = decoder::read_window(fields, 4096);
  for (const int64_t window : decoder::read_windows(fields, layers, size, decoder::last_of_every(4))) {
    const LayerRope source = window == 0
                                 ? LayerRope{decoder::kFullAttention, 5e5, "rope_theta", "rope_scaling"}
                                 : LayerRope{decoder::kSlidingAttention, 5e5};
    model.ropes.emplace(source.type, read_rope(fields, attention.head_width, model.positions, source));
    attention.rope = source.type;
    attention.window = window;
    model.layers.push_back(decoder::norms_after(attention, mlp));
  }
  return build(model);
}

}  // namespace strain
