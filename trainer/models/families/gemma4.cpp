// Gemma 4. Its layers with full attention have wider heads than those that slide. The small models give each
// layer an embedding of its own, and their last layers take the keys and values of earlier ones. One
// model has a mixture of experts.
#include <fmt/core.h>

#include <cmath>

#include "trainer/models/decoder/dense_and_experts.h"
#include "trainer/models/decoder/layer_embeddings.h"

namespace strain {
namespace {

// "per_layer_config" changes the heads of some layers. The first folders have keys for all full layers
// instead.
decoder::Attention with_heads_of_layer(decoder::Attention attention, const Fields& fields, int64_t layer) {
  const auto read_heads = [&](const Fields& from, const char* width_key, int64_t width,
                              const char* count_key) {
    attention.head_width = from.integer(width_key, width, 2, kMostHeads);
    if (attention.head_width % 2 != 0) from.refuse(width_key, "even");
    if (count_key != nullptr)
      attention.key_heads = read_divisor(from, count_key, attention.key_heads, attention.heads);
  };
  if (!fields.has("per_layer_config")) {
    if (attention.window == 0)
      read_heads(fields, "global_head_dim", 512,
                 attention.keys_are_values ? "num_global_key_value_heads" : nullptr);
    return attention;
  }
  const Fields all = fields.child("per_layer_config");
  for (const std::string& key : all.keys()) {
    if (key != fmt::format("{:0{}}", layer, key.size())) continue;
    const Fields own = all.child(key);
    read_heads(own, "head_dim", attention.head_width, "num_key_value_heads");
    for (const std::string& setting : own.keys()) {
      if (!own.was_read(setting)) own.require(setting, "null");
    }
  }
  return attention;
}

std::vector<decoder::Attention> read_attentions(const Fields& fields, decoder::Config& c) {
  constexpr LayerRope kSliding{decoder::kSlidingAttention, 1e4};
  constexpr LayerRope kFull{.type = decoder::kFullAttention,
                            .base = 1e6,
                            .parameters = R"({"rope_type": "proportional", "partial_rotary_factor": 0.25})"};
  std::vector<int64_t> windows =
      decoder::read_windows(fields, c.layers, decoder::read_window(fields, 512), decoder::last_of_every(6));
  windows.back() = 0;  // transformers overrules the list here
  std::vector<decoder::Attention> all;
  std::map<std::string, std::pair<int64_t, int64_t>> heads_by_type;
  for (const int64_t window : windows) {
    const LayerRope& rope = window == 0 ? kFull : kSliding;
    c.attention.rope = rope.type;
    c.attention.window = window;
    c.attention.keys_are_values = fields.flag("attention_k_eq_v", false) && window == 0;
    const decoder::Attention& own =
        all.emplace_back(with_heads_of_layer(c.attention, fields, std::ssize(all)));
    const std::pair heads{own.head_width, own.key_heads};
    if (heads_by_type.emplace(rope.type, heads).first->second != heads)
      fields.refuse("per_layer_config", "the same for all layers of one type");
    c.decoder.ropes.emplace(rope.type, read_rope(fields, own.head_width, c.decoder.positions, rope));
  }
  return all;
}

// Each of the last layers takes the keys of the last layer of its type that has its own.
void share_keys(const Fields& fields, std::vector<decoder::Attention>& layers) {
  const int64_t takers = fields.integer("num_kv_shared_layers", 0, 0, std::ssize(layers) - 1);
  const auto last_giver = layers.rbegin() + takers;
  for (decoder::Attention& taker : std::ranges::subrange(layers.rbegin(), last_giver)) {
    const auto giver = std::ranges::find(last_giver, layers.rend(), taker.rope, &decoder::Attention::rope);
    if (giver == layers.rend())
      fields.refuse("num_kv_shared_layers", "small enough that a layer of each type has keys of its own");
    taker.takes_keys = giver->gives_keys = "keys of " + taker.rope;
  }
}

std::optional<decoder::Experts> read_optional_experts(const Fields& fields,
                                                      const decoder::FeedForward& dense) {
  if (!fields.flag("enable_moe_block", false)) return std::nullopt;
  const int64_t count = fields.integer("num_experts", 0, 1, decoder::kMostExperts);
  return decoder::Experts{.width = dense.width,
                          .hidden = fields.integer("moe_intermediate_size", 0, 1, kMostWidth),
                          .count = count,
                          .chosen = fields.integer("top_k_experts", 0, 1, count),
                          .activation = {dense.activation},
                          .path = ""};
}

// The table has a row for every token, so it grows with the vocabulary.
decoder::LayerEmbeddings read_layer_embeddings(Fields& fields, const decoder::Config& c) {
  constexpr const char* kTokensKey = "vocab_size_per_layer_input";
  const int64_t columns = fields.integer("hidden_size_per_layer_input", 256, 0, kMostWidth / c.layers);
  const int64_t tokens = fields.integer(kTokensKey, 262144, 0, kMostTokens);
  if (columns > 0 && tokens < c.decoder.vocabulary)
    fields.set(kTokensKey, std::to_string(c.decoder.vocabulary));
  return {std::max(tokens, c.decoder.vocabulary), c.layers, columns, c.feed_forward.activation};
}

}  // namespace

Model make_gemma4(Fields& fields) {
  if (fields.has("use_bidirectional_attention")) fields.require("use_bidirectional_attention", R"("vision")");
  decoder::Config c = decoder::read_config(fields, {.vocabulary = 262144,
                                                    .width = 2304,
                                                    .hidden = 9216,
                                                    .layers = 30,
                                                    .heads = 8,
                                                    .key_heads = 4,
                                                    .head_width = 256,
                                                    .positions = 131072,
                                                    .tied = true,
                                                    .padding = 0,
                                                    .activation_key = "hidden_activation",
                                                    .activation = "gelu_pytorch_tanh",
                                                    .rope = std::nullopt});
  c.decoder.embedding_scale = std::sqrt(c.decoder.width);
  c.decoder.layer_scale = "layer_scalar";
  c.decoder.logit_soft_cap = decoder::read_soft_cap(fields, "final_logit_softcapping", 0);
  c.attention.scale = 1;
  c.attention.qkv_bias = c.attention.output_bias = fields.flag("attention_bias", false);
  c.attention.qk_norm = decoder::Attention::QkNorm::kEachHead;
  c.attention.normalizes_values = true;
  std::vector<decoder::Attention> attentions = read_attentions(fields, c);
  share_keys(fields, attentions);

  const std::optional<decoder::Experts> experts = read_optional_experts(fields, c.feed_forward);
  const bool widens = fields.flag("use_double_wide_mlp", false);
  for (const decoder::Attention& attention : attentions) {
    decoder::FeedForward mlp = c.feed_forward;
    if (widens && !attention.takes_keys.empty()) mlp.hidden *= 2;
    decoder::Layer& layer = c.decoder.layers.emplace_back(decoder::norms_around(attention, mlp));
    if (experts)
      layer.back() = {"", decoder::DenseAndExperts{mlp, *experts, c.decoder.norm}, layer.back().norm_after};
  }
  if (const decoder::LayerEmbeddings embeddings = read_layer_embeddings(fields, c); embeddings.columns > 0)
    embeddings.add_to(c.decoder);

  Model model =
      experts ? build_with_experts(c.decoder, *experts, fields, /*aux_loss_coef=*/0) : build(c.decoder);
  // The published folders also have keys and values for the layers that take another's.
  for (int64_t i = 0; i < c.layers; ++i) {
    if (attentions[i].takes_keys.empty()) continue;
    for (const char* module : {"k_proj", "v_proj", "k_norm"})
      model.unused_tensors.insert(fmt::format("model.layers.{}.self_attn.{}.weight", i, module));
  }
  return model;
}

}  // namespace strain
