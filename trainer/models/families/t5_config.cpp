#include "trainer/models/families/t5_config.h"

#include "trainer/models/specs.h"

namespace strain {
namespace {

// transformers derives "dense_act_fn" and "is_gated_act" from "feed_forward_proj", but stored ones win.
Activation read_activation(const Fields& fields) {
  const std::string projection = fields.text("feed_forward_proj", "relu");
  const bool gated = projection.starts_with("gated-");
  const std::string derived = projection == "gated-gelu" ? "gelu_new" : projection.substr(gated ? 6 : 0);
  return {activation_named(fields.text("dense_act_fn", derived), fields,
                           fields.has("dense_act_fn") ? "dense_act_fn" : "feed_forward_proj"),
          fields.flag("is_gated_act", gated)};
}

}  // namespace

T5Config read_t5_config(Fields& fields, bool head_differs) {
  T5Config c;
  const auto read = [&](const char* key, int64_t& field, int64_t least, int64_t most) {
    field = fields.integer(key, field, least, most);
  };
  read("vocab_size", c.vocab_size, 2, kMostTokens);
  read("d_model", c.d_model, 1, kMostWidth);
  read("d_kv", c.d_kv, 1, kMostHeads);
  read("d_ff", c.d_ff, 1, kMostWidth);
  read("num_heads", c.num_heads, 1, kMostHeads);
  read("num_layers", c.num_layers, 1, kMostLayers);
  c.num_decoder_layers = fields.integer("num_decoder_layers", c.num_layers, 1, kMostLayers);
  read("relative_attention_num_buckets", c.relative_attention_num_buckets, 4, 1 << 16);
  read("relative_attention_max_distance", c.relative_attention_max_distance,
       c.relative_attention_num_buckets / 2 + 1, 1 << 30);
  c.dropout_rate = read_dropout(fields, "dropout_rate", c.dropout_rate);
  c.layer_norm_epsilon = static_cast<float>(fields.real("layer_norm_epsilon", c.layer_norm_epsilon, 0, 1));
  c.initializer_factor = static_cast<float>(fields.real("initializer_factor", 1, 0, 1000));
  c.activation = read_activation(fields);
  const bool tied = fields.flag("tie_word_embeddings", true);
  c.scale_decoder_outputs = fields.flag("scale_decoder_outputs", tied);
  c.own_head = !tied || head_differs;
  c.decoder_start_token_id = static_cast<int32_t>(fields.integer(
      "decoder_start_token_id", read_padding(fields, c.vocab_size).value_or(0), 0, c.vocab_size - 1));

  fields.set("decoder_start_token_id", std::to_string(c.decoder_start_token_id));
  if (!fields.has("eos_token_id")) fields.set("eos_token_id", "1");
  // This spelling means the same to transformers 4 and 5.
  if (c.own_head && !c.scale_decoder_outputs) fields.set("tie_word_embeddings", "false");
  return c;
}

}  // namespace strain
