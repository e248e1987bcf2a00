// Llama and its near relatives. Mistral adds a sliding window, Qwen2 adds biases, and Qwen3 normalizes the
// queries and keys.
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <fmt/core.h>

#include "trainer/models/families.h"
#include "trainer/models/rope.h"
#include "trainer/models/scope.h"
#include "trainer/models/specs.h"

namespace strain {
namespace {

struct Config {
  int64_t vocabulary, width, hidden, layers, heads, key_heads, head_width;
  Rope rope;
  Activation activation;
  float attention_dropout, epsilon;
  double deviation;
  bool tied, qkv_bias, output_bias, mlp_bias, qk_norm;
  std::optional<int64_t> padding;
  std::vector<int64_t> windows;  // each layer's sliding window, or 0 for none
};

std::vector<int64_t> read_windows(const Fields& fields, const std::string& type, int64_t layers) {
  const bool qwen = type.starts_with("qwen");
  const bool slides = (type == "mistral" || (qwen && fields.flag("use_sliding_window", false))) &&
                      !fields.has_null("sliding_window");
  std::vector<int64_t> windows(layers, slides ? fields.integer("sliding_window", 4096, 1, INT32_MAX) : 0);
  const std::vector<std::string> kinds = fields.texts("layer_types");
  if (!kinds.empty() && std::ssize(kinds) != layers)
    fields.refuse("layer_types", "as long as there are layers");
  const int64_t first_sliding = qwen ? fields.integer("max_window_layers", 28, 0, INT32_MAX) : 0;
  for (int64_t i = 0; i < layers; ++i) {
    if (!kinds.empty() && kinds[i] != "full_attention" && (kinds[i] != "sliding_attention" || !slides)) {
      fields.refuse("layer_types", "full_attention, or sliding_attention where there is a window");
    }
    if (kinds.empty() ? i < first_sliding : kinds[i] == "full_attention") windows[i] = 0;
  }
  return windows;
}

// The fallbacks are the defaults of transformers' configuration classes.
Config read_config(const Fields& fields) {
  const std::string type = fields.text("model_type", "");
  const auto by_family = [&](int64_t llama, int64_t mistral, int64_t qwen) {
    return type == "llama" ? llama : type == "mistral" ? mistral : qwen;
  };
  const int64_t vocabulary = fields.integer("vocab_size", by_family(32000, 32000, 151936), 2, kMostTokens);
  const int64_t width = fields.integer("hidden_size", 4096, 1, kMostWidth);
  const int64_t layers = fields.integer("num_hidden_layers", 32, 1, kMostLayers);
  const int64_t heads = fields.integer("num_attention_heads", 32, 1, kMostHeads);
  const int64_t head_width = fields.integer("head_dim", type == "qwen3" ? 128 : width / heads, 2, kMostHeads);
  if (head_width % 2 != 0) fields.refuse("head_dim", "even");
  const bool biased = (type == "llama" || type == "qwen3") && fields.flag("attention_bias", false);
  return {
      .vocabulary = vocabulary,
      .width = width,
      .hidden = fields.integer("intermediate_size", by_family(11008, 14336, 22016), 1, kMostWidth),
      .layers = layers,
      .heads = heads,
      .key_heads =
          read_divisor(fields, "num_key_value_heads",
                       fields.has_null("num_key_value_heads") ? heads : by_family(heads, 8, 32), heads),
      .head_width = head_width,
      .rope = {fields, head_width,
               fields.integer("max_position_embeddings", by_family(2048, 131072, 32768), 1, kMostPositions)},
      .activation = {activation_named(fields.text("hidden_act", "silu"), fields, "hidden_act"),
                     /*gated=*/true},
      .attention_dropout = read_dropout(fields, "attention_dropout", 0),
      .epsilon = static_cast<float>(fields.real("rms_norm_eps", 1e-6, 0, 1)),
      .deviation = fields.real("initializer_range", 0.02, 0, 1000),
      .tied = fields.flag("tie_word_embeddings", false),
      .qkv_bias = biased || type == "qwen2",
      .output_bias = biased,
      .mlp_bias = type == "llama" && fields.flag("mlp_bias", false),
      .qk_norm = type == "qwen3",
      .padding = read_padding(fields, vocabulary),
      .windows = read_windows(fields, type, layers)};
}

UnitSpec layer_unit(const Config& c, const std::string& at) {
  UnitSpec unit;
  // `outs` has the path and the output size of each module that the layer stacks.
  const auto add_linear = [&](const std::string& name, std::vector<std::pair<std::string, int64_t>> outs,
                              int64_t in, bool biased) {
    ParamSpec weight;
    for (auto& [path, out] : outs) weight.tensors.push_back(matrix(path.insert(0, at), out, in, c.deviation));
    unit.add(name, weight);
    if (biased) unit.add(name + ".bias", biases(outs));
  };
  const int64_t inner = c.heads * c.head_width, key_inner = c.key_heads * c.head_width;
  unit.add("attention_norm", norm_weight(at + "input_layernorm", c.width));
  add_linear("qkv",
             {{"self_attn.q_proj", inner}, {"self_attn.k_proj", key_inner}, {"self_attn.v_proj", key_inner}},
             c.width, c.qkv_bias);
  if (c.qk_norm) {
    unit.add("q_norm", norm_weight(at + "self_attn.q_norm", c.head_width));
    unit.add("k_norm", norm_weight(at + "self_attn.k_norm", c.head_width));
  }
  add_linear("attention_out", {{"self_attn.o_proj", c.width}}, inner, c.output_bias);
  unit.add("mlp_norm", norm_weight(at + "post_attention_layernorm", c.width));
  add_linear("gate_up", {{"mlp.gate_proj", c.hidden}, {"mlp.up_proj", c.hidden}}, c.width, c.mlp_bias);
  add_linear("down", {{"mlp.down_proj", c.width}}, c.hidden, c.mlp_bias);
  return unit;
}

// Returns the RoPE cosines and sines, in the form that ops::rotate takes.
at::Tensor rope_table(const Config& c, Scope& scope, Weights, BlockInputs) {
  const at::Tensor& positions = scope.tokens().positions();
  const at::Tensor angles =
      positions.to(at::kFloat).outer(upload(c.rope.frequencies(scope.max_length()), positions.device()));
  return at::stack({angles.cos(), angles.sin()}).mul_(c.rope.amplitude());
}

at::Tensor embed(const Config& c, Scope& scope, Weights w, BlockInputs) {
  return scope.with_noise(
      ops::embed(w["words"], scope.tokens().ids, w["words"].value.scalar_type(), c.padding));
}

at::Tensor norm_each_head(const Config& c, const at::Tensor& x, const Weight& weight) {
  return ops::rms_norm(x.contiguous().view({-1, c.head_width}), weight, c.epsilon).view_as(x);
}

// in[0] is the previous layer's output, and in[1] holds the RoPE cosines and sines.
at::Tensor layer(const Config& c, Scope& scope, Weights w, BlockInputs in, int64_t window) {
  const int64_t group = c.heads / c.key_heads;
  at::Tensor qkv = ops::linear(ops::rms_norm(in[0], w["attention_norm"], c.epsilon), w.linear("qkv"));
  if (c.qk_norm) {
    const std::vector<at::Tensor> parts = ops::AttentionInputs{qkv}.split(group);
    qkv = at::cat(
        {norm_each_head(c, parts[0], w["q_norm"]), norm_each_head(c, parts[1], w["k_norm"]), parts[2]}, 1);
  }
  qkv = ops::rotate(qkv, in[1].detach(), c.heads + c.key_heads);
  const at::Tensor attended = scope.self_attention({qkv}, {.heads = c.heads,
                                                           .causal = true,
                                                           .dropout = scope.dropout(c.attention_dropout),
                                                           .group = group,
                                                           .scale = usual_scale(c.head_width),
                                                           .window = window});
  const at::Tensor x = in[0].add(ops::linear(attended, w.linear("attention_out")));
  return x.add(ops::feed_forward(ops::rms_norm(x, w["mlp_norm"], c.epsilon), {w.linear("gate_up")},
                                 c.activation, {}, w.linear("down")));
}

ModelOutput final_states(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  return {ops::rms_norm(scope.predicting(in[0]), w["final_norm"], c.epsilon),
          w.linear(c.tied ? "words" : "head"), w};
}

}  // namespace

Model make_llama(Fields& fields, const StoredDiffer& /*differ*/) {
  const Config c = read_config(fields);
  TensorSpec words = token_table("model.embed_tokens", c.vocabulary, c.width, c.deviation, c.padding);
  if (c.tied) words.aliases = {"lm_head.weight"};
  UnitSpec root{.persistent = true};
  root.add("words", {{words}});
  Model model{.units = {root},
              .kind = ModelKind::kDecoder,
              .dimensions = {.layers = c.layers,
                             .vocabulary = c.vocabulary,
                             .width = c.width,
                             .hidden = c.hidden,
                             .heads = c.heads,
                             .key_heads = c.key_heads,
                             .head_width = c.head_width,
                             .activation = c.activation,
                             .causal = true,
                             .window = std::ranges::max(c.windows),
                             .copies_heads = c.qk_norm},
              .positions = c.rope.positions()};
  BlockList blocks(model, c);
  const size_t rope = blocks.add(0, {}, rope_table);
  size_t x = blocks.add(0, {}, embed);
  for (int64_t i = 0; i < c.layers; ++i) {
    const std::string at = fmt::format("model.layers.{}.", i);
    model.units.push_back(layer_unit(c, at));
    model.unused_tensors.insert(at + "self_attn.rotary_emb.inv_freq");
    x = blocks.add(1 + i, {x, rope},
                   [window = c.windows[i]](auto&&... arguments) { return layer(arguments..., window); });
  }
  if (!c.tied) {
    model.units.push_back({.persistent = true});
    model.units.back().add("head", {{token_table("lm_head", c.vocabulary, c.width, c.deviation)}});
  }
  const size_t head_unit = c.tied ? 0 : model.units.size() - 1;
  model.units[head_unit].add("final_norm", norm_weight("model.norm", c.width));
  blocks.add_last(head_unit, {x}, final_states);
  allow_spelling(model.units, "model.", "");
  return model;
}

}  // namespace strain
