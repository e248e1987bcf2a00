#include "trainer/models/decoder/config.h"

namespace strain::decoder {

std::optional<int64_t> padding_or_default(Fields& fields, int64_t vocabulary,
                                          std::optional<int64_t> fallback) {
  if (!fallback || fields.has("pad_token_id") || fields.has_null("pad_token_id"))
    return read_padding(fields, vocabulary);
  if (*fallback < vocabulary) return fallback;
  fields.set("pad_token_id", "null");
  return std::nullopt;
}

Config read_config(Fields& fields, const Defaults& defaults) {
  fields.require("is_causal", "true");
  const int64_t vocabulary = fields.integer("vocab_size", defaults.vocabulary, 2, kMostTokens);
  const int64_t width = fields.integer("hidden_size", defaults.width, 1, kMostWidth);
  const int64_t layers = fields.integer("num_hidden_layers", defaults.layers, 1, kMostLayers);
  const int64_t heads = fields.integer("num_attention_heads", defaults.heads, 1, kMostHeads);
  const int64_t head_width =
      fields.integer("head_dim", defaults.head_width.value_or(width / heads), 2, kMostHeads);
  if (head_width % 2 != 0) fields.refuse("head_dim", "even");
  const int64_t key_heads =
      fields.has_null("num_key_value_heads") ? heads : defaults.key_heads.value_or(heads);
  const Norm norm{static_cast<float>(fields.real("rms_norm_eps", defaults.epsilon, 0, 1)),
                  defaults.norm_offset};
  Config c{.decoder = {.vocabulary = vocabulary,
                       .width = width,
                       .positions =
                           fields.integer("max_position_embeddings", defaults.positions, 1, kMostPositions),
                       .deviation = fields.real("initializer_range", 0.02, 0, 1000),
                       .tied = fields.flag("tie_word_embeddings", defaults.tied),
                       .padding = padding_or_default(fields, vocabulary, defaults.padding),
                       .norm = norm},
           .layers = layers,
           .attention = {.width = width,
                         .heads = heads,
                         .key_heads = read_divisor(fields, "num_key_value_heads", key_heads, heads),
                         .head_width = head_width,
                         .scale = usual_scale(head_width),
                         .dropout = read_dropout(fields, "attention_dropout", 0),
                         .norm = norm},
           .feed_forward = {
               .width = width,
               .hidden = fields.integer("intermediate_size", defaults.hidden, 1, kMostWidth),
               .activation = activation_named(fields.text(defaults.activation_key, defaults.activation),
                                              fields, defaults.activation_key)}};
  if (defaults.rope) {
    c.attention.rope = "rope";
    c.decoder.ropes.emplace(c.attention.rope,
                            read_rope(fields, head_width, c.decoder.positions, *defaults.rope));
  }
  return c;
}

int64_t read_window(const Fields& fields, int64_t fallback) {
  if (!fields.has("sliding_window")) return fields.has_null("sliding_window") ? 0 : fallback;
  return fields.integer("sliding_window", fallback, 1, INT32_MAX);
}

float read_soft_cap(const Fields& fields, const std::string& key, double fallback) {
  if (!fields.has(key)) return fields.has_null(key) ? 0 : static_cast<float>(fallback);
  return static_cast<float>(fields.real(key, fallback, 1e-3, 1e6));
}

std::vector<bool> read_full_layers(const Fields& fields, int64_t layers, const std::string& other,
                                   const std::function<bool(int64_t)>& is_full) {
  const std::vector<std::string> types = fields.texts("layer_types");
  if (!types.empty() && std::ssize(types) != layers)
    fields.refuse("layer_types", "as long as there are layers");
  for (const std::string& type : types) {
    if (type != kFullAttention && type != other)
      fields.refuse("layer_types", "a list of full_attention and " + other);
  }
  std::vector<bool> full(layers);
  for (int64_t i = 0; i < layers; ++i) full[i] = types.empty() ? is_full(i) : types[i] == kFullAttention;
  return full;
}

std::vector<int64_t> read_windows(const Fields& fields, int64_t layers, int64_t window,
                                  const std::function<bool(int64_t)>& is_full) {
  std::vector<int64_t> windows;
  for (const bool full : read_full_layers(fields, layers, kSlidingAttention, is_full)) {
    if (!full && window == 0 && fields.has("layer_types"))
      fields.refuse("layer_types", "full_attention, or sliding_attention where there is a window");
    windows.push_back(full ? 0 : window);
  }
  return windows;
}

}  // namespace strain::decoder
