// Llama, and its near relatives: Mistral has a sliding window, Qwen2 biases, and Qwen3 norms of queries and
// keys.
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
  bool tied, input_biases, output_bias, feed_biases, head_norms;
  std::optional<int64_t> padding;
  std::vector<int64_t> windows;  // by layer; 0 for none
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

// The fallbacks are those of transformers' classes.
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
      .input_biases = biased || type == "qwen2",
      .output_bias = biased,
      .feed_biases = type == "llama" && fields.flag("mlp_bias", false),
      .head_norms = type == "qwen3",
      .padding = read_padding(fields, vocabulary),
      .windows = read_windows(fields, type, layers)};
}

// In the order in which layer() takes the weights.
UnitSpec layer_unit(const Config& c, const std::string& at) {
  UnitSpec unit;
  const auto add_dense = [&](std::vector<std::pair<std::string, int64_t>> outs, int64_t in, bool biased) {
    unit.params.emplace_back();
    for (auto& [name, out] : outs)
      unit.params.back().tensors.push_back(matrix(name.insert(0, at), out, in, c.deviation));
    if (biased) unit.params.push_back(biases(outs));
  };
  const int64_t inner = c.heads * c.head_width, key_inner = c.key_heads * c.head_width;
  unit.params.push_back(norm_weight(at + "input_layernorm", c.width));
  add_dense({{"self_attn.q_proj", inner}, {"self_attn.k_proj", key_inner}, {"self_attn.v_proj", key_inner}},
            c.width, c.input_biases);
  if (c.head_norms) {
    for (const char* name : {"self_attn.q_norm", "self_attn.k_norm"})
      unit.params.push_back(norm_weight(at + name, c.head_width));
  }
  add_dense({{"self_attn.o_proj", c.width}}, inner, c.output_bias);
  unit.params.push_back(norm_weight(at + "post_attention_layernorm", c.width));
  add_dense({{"mlp.gate_proj", c.hidden}, {"mlp.up_proj", c.hidden}}, c.width, c.feed_biases);
  add_dense({{"mlp.down_proj", c.width}}, c.hidden, c.feed_biases);
  return unit;
}

// As ops::rotate takes them.
at::Tensor turns(const Config& c, Scope& scope, Weights, Earlier) {
  const at::Tensor& positions = scope.tokens().positions();
  const at::Tensor angles =
      positions.to(at::kFloat).outer(upload(c.rope.frequencies(scope.reach()), positions.device()));
  return at::stack({angles.cos(), angles.sin()}).mul_(c.rope.amplitude());
}

at::Tensor embed(const Config& c, Scope& scope, Weights w, Earlier) {
  return ops::embed(w.front(), scope.tokens().ids, w.front().value.scalar_type(), c.padding);
}

// Of the layer before, and the turns.
at::Tensor layer(const Config& c, Scope& scope, Weights weights, Earlier in, int64_t window) {
  auto next = weights.begin();
  const auto norm = [&](const at::Tensor& x) { return ops::rms_norm(x, *next++, c.epsilon); };
  const auto take = [&](bool biased) {
    const Weight& weight = *next++;
    return ops::Linear{weight, biased ? *next++ : Weight()};
  };
  const auto dense = [&](const at::Tensor& x, bool biased) {
    const auto [weight, bias] = take(biased);
    return ops::linear(x, weight, bias);
  };

  const int64_t group = c.heads / c.key_heads;
  at::Tensor projected = dense(norm(in[0]), c.input_biases);
  if (c.head_norms) {
    std::vector<at::Tensor> parts = ops::AttentionInputs{projected}.split(group);
    for (at::Tensor& part : std::span(parts).first(2))
      part = norm(part.contiguous().view({-1, c.head_width})).view_as(part);
    projected = at::cat(parts, 1);
  }
  projected = ops::rotate(projected, in[1].detach(), c.heads + c.key_heads);
  const at::Tensor attended =
      scope.self_attention({projected}, {.heads = c.heads,
                                         .causal = true,
                                         .dropout = scope.dropout(c.attention_dropout),
                                         .group = group,
                                         .scale = usual_scale(c.head_width),
                                         .window = window});
  const at::Tensor x = in[0].add(dense(attended, c.output_bias));
  at::Tensor normed = norm(x);
  const ops::Linear inward = take(c.feed_biases), outward = take(c.feed_biases);
  return x.add(ops::feed_forward(std::move(normed), {inward}, c.activation, {}, outward));
}

// Of the unit that has the head first, and the final norm second.
at::Tensor head(const Config& c, Scope& scope, Weights w, Earlier in) {
  return scope.predict(ops::rms_norm(scope.predicting(in[0]), w[1], c.epsilon), {w[0]});
}

}  // namespace

Model make_llama(const Fields& fields) {
  const Config c = read_config(fields);
  TensorSpec words = token_table("model.embed_tokens", c.vocabulary, c.width, c.deviation, c.padding);
  if (c.tied) words.aliases = {"lm_head.weight"};
  Model model{.units = {{{{{words}}}, /*tied=*/true}},
              .objective = Objective::kCausal,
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
                             .copies_heads = c.head_norms},
              .positions = c.rope.positions()};
  BlockList blocks(model, c);
  const size_t turning = blocks.add(0, {}, turns);
  size_t x = blocks.add(0, {}, embed);
  for (int64_t i = 0; i < c.layers; ++i) {
    const std::string at = fmt::format("model.layers.{}.", i);
    model.units.push_back(layer_unit(c, at));
    model.unused_tensors.insert(at + "self_attn.rotary_emb.inv_freq");
    x = blocks.add(1 + i, {x, turning},
                   [window = c.windows[i]](auto&&... arguments) { return layer(arguments..., window); });
  }
  if (!c.tied)
    model.units.push_back({{{{token_table("lm_head", c.vocabulary, c.width, c.deviation)}}}, /*tied=*/true});
  const size_t head_unit = c.tied ? 0 : model.units.size() - 1;
  model.units[head_unit].params.push_back(norm_weight("model.norm", c.width));
  blocks.add(head_unit, {x}, head);
  allow_spelling(model.units, "model.", "");
  return model;
}

}  // namespace strain
