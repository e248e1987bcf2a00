// Qwen3.5, most of whose layers have a gated delta net in place of attention, with and without experts.
#include "trainer/models/decoder/delta_net.h"
#include "trainer/models/decoder/experts.h"

namespace strain {
namespace {

// RoPE has sections for an image's time, height and width, but a text's positions are the same in all three.
decoder::Config read_qwen3_5(Fields& fields, int64_t width, int64_t layers, int64_t key_heads) {
  decoder::Config c = decoder::read_config(fields, {.vocabulary = 248320,
                                                    .width = width,
                                                    .hidden = 12288,
                                                    .layers = layers,
                                                    .heads = 16,
                                                    .key_heads = key_heads,
                                                    .head_width = 256,
                                                    .positions = 32768,
                                                    .norm_offset = 1,
                                                    .rope = RopeDefaults{.rotated_share = 0.25}});
  // Published configurations have these keys. transformers reads neither, and always works as they say.
  fields.require("attn_output_gate", "true");
  fields.require("mlp_only_layers", "[]");
  c.attention.gated = true;
  c.attention.qkv_bias = c.attention.output_bias = fields.flag("attention_bias", false);
  c.attention.qk_norm = decoder::Attention::QkNorm::kEachHead;
  return c;
}

decoder::Decoder with_hybrid_layers(const Fields& fields, decoder::Config c,
                                    const decoder::Part& feed_forward) {
  const int64_t value_heads = fields.integer("linear_num_value_heads", 32, 1, kMostHeads);
  const decoder::DeltaNet delta_net{
      .width = c.decoder.width,
      .heads = {.key_heads = read_divisor(fields, "linear_num_key_heads", 16, value_heads),
                .value_heads = value_heads,
                .key_width = fields.integer("linear_key_head_dim", 128, 1, kMostHeads),
                .value_width = fields.integer("linear_value_head_dim", 128, 1, kMostHeads)},
      .taps = fields.integer("linear_conv_kernel_dim", 4, 1, 64),
      .activation = c.feed_forward.activation,
      .epsilon = c.decoder.norm.epsilon};
  const auto is_full = decoder::last_of_every(fields.integer("full_attention_interval", 4, 1, INT32_MAX));
  for (const bool full : decoder::read_full_layers(fields, c.layers, "linear_attention", is_full))
    c.decoder.layers.push_back(
        decoder::norms_before(full ? decoder::Part(c.attention) : delta_net, feed_forward));
  return std::move(c.decoder);
}

}  // namespace

Model make_qwen3_5(Fields& fields) {
  const decoder::Config c = read_qwen3_5(fields, /*width=*/4096, /*layers=*/32, /*key_heads=*/4);
  return build(with_hybrid_layers(fields, c, c.feed_forward));
}

Model make_qwen3_5_moe(Fields& fields) {
  const decoder::Config c = read_qwen3_5(fields, /*width=*/2048, /*layers=*/40, /*key_heads=*/2);
  decoder::Experts experts = decoder::read_experts(fields, c.feed_forward, /*count=*/256, /*chosen=*/8);
  experts.hidden = fields.integer("moe_intermediate_size", 512, 1, kMostWidth);
  experts.shared_hidden = fields.integer("shared_expert_intermediate_size", 512, 1, kMostWidth);
  experts.storage = {.gate = "gate_proj", .up = "up_proj", .down = "down_proj", .saved_apart = true};
  return decoder::build_with_experts(with_hybrid_layers(fields, c, experts), experts, fields);
}

}  // namespace strain
