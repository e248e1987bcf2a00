// GPT-2, and BTLM, which adds ALiBi, a gated feed-forward layer and the scaling factors of muP.
#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "trainer/models/costs/attention.h"
#include "trainer/models/costs/feed_forward.h"
#include "trainer/models/scope.h"
#include "trainer/models/specs.h"

namespace strain {
namespace {

struct Config {
  int64_t vocabulary, width, hidden, layers, heads, positions;
  Activation activation;
  float dropout, embedding_dropout, attention_dropout, epsilon;
  double deviation;
  bool tied, scale_by_layer;
  float score_scale;
  double embedding_scale = 1, logit_scale = 1, width_scale = 1;
  bool alibi = false;
  double stretch = 1;                    // ALiBi's distances are divided by this
  std::optional<double> trained_length;  // beyond this length, the stretch grows with the sequence
};

// Early revisions of BTLM have these keys without "mup_". Ignoring one would silently give a wrong model.
void read_btlm(const Fields& fields, Config& c) {
  const auto factor = [&](const std::string& key, double fallback = 1) {
    return fields.real(key, fallback, 1e-9, 1e9);
  };
  c.embedding_scale = factor("mup_embeddings_scale", factor("embeddings_scale"));
  c.width_scale = factor("mup_width_scale", factor("width_scale"));
  c.logit_scale = fields.has("mup_output_alpha") || fields.has("mup_width_scale")
                      ? factor("mup_output_alpha") * c.width_scale
                      : factor("output_logits_scale");
  if (fields.flag("mup_scale_qk_dot_by_d", fields.flag("scale_qk_dot_by_d", false)))
    c.score_scale *= c.score_scale;

  const std::string position_type = fields.text("position_embedding_type", "learned");
  if (position_type != "learned" && position_type != "alibi")
    fields.refuse("position_embedding_type", "learned or alibi");
  c.alibi = position_type == "alibi";
  if (!c.alibi) return;
  const Fields scaling = fields.child("alibi_scaling");
  scaling.require("type", R"("linear")");
  c.stretch = scaling.real("factor", 1, 1, 1e6);
  if (!scaling.has("factor") && scaling.has("train_seq_len"))
    c.trained_length = scaling.real("train_seq_len", 1, 1, 1e9);
  // On a GPU, ALiBi encodes a position as two 8-bit digits.
  constexpr double kMostAlibiPositions = 65'000;
  c.positions = static_cast<int64_t>(
      c.trained_length ? kMostAlibiPositions
                       : std::min(static_cast<double>(c.positions) * c.stretch, kMostAlibiPositions));
}

Config read_config(const Fields& fields) {
  const bool btlm = fields.text("model_type", "") == "btlm";
  const int64_t width = fields.integer("n_embd", 768, 1, kMostWidth),
                heads = read_divisor(fields, "n_head", 12, width);
  const std::string function = fields.text("activation_function", "gelu_new");
  Config c{.vocabulary = fields.integer("vocab_size", 50257, 2, kMostTokens),
           .width = width,
           .hidden = fields.integer("n_inner", 4 * width, 1, 4 * kMostWidth),
           .layers = fields.integer("n_layer", 12, 1, kMostLayers),
           .heads = heads,
           .positions = fields.integer("n_positions", 1024, 1, kMostPositions),
           .activation = btlm && function == "swiglu"
                             ? Activation{Activation::kSilu, true}
                             : Activation{activation_named(function, fields, "activation_function")},
           .dropout = read_dropout(fields, "resid_pdrop", 0.1),
           .embedding_dropout = read_dropout(fields, "embd_pdrop", 0.1),
           .attention_dropout = read_dropout(fields, "attn_pdrop", 0.1),
           .epsilon = static_cast<float>(fields.real("layer_norm_epsilon", 1e-5, 0, 1)),
           .deviation = fields.real("initializer_range", 0.02, 0, 1000),
           .tied = fields.flag("tie_word_embeddings", true),
           .scale_by_layer = fields.flag("scale_attn_by_inverse_layer_idx", false),
           .score_scale = fields.flag("scale_attn_weights", true) ? usual_scale(width / heads) : 1};
  if (btlm) read_btlm(fields, c);
  return c;
}

// Takes the slopes for the largest power of two that is at most `heads`, and then every other slope of the
// next power of two.
std::vector<float> alibi_slopes(int64_t heads) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  std::vector<float> slopes(heads);
  for (int64_t head = 0; head < heads; ++head) {
    const int64_t half_steps = head < power ? 2 * (head + 1) : 2 * (head - power) + 1;
    slopes[head] =
        static_cast<float>(std::exp2(-4 * static_cast<double>(half_steps) / static_cast<double>(power)));
  }
  return slopes;
}

// Holds the embeddings, the final norm and the head.
UnitSpec root_unit(const Config& c) {
  UnitSpec unit{.persistent = true};
  unit.add("words", {{token_table("transformer.wte", c.vocabulary, c.width, c.deviation)}});
  if (c.alibi) {
    unit.add("slopes", {.tensors = {{.name = "transformer.relative_pe.slopes",
                                     .shape = {c.heads, 1},
                                     .values = alibi_slopes(c.heads),
                                     .may_be_absent = true}},
                        .constant = true});
  } else {
    unit.add("positions", {{matrix("transformer.wpe", c.positions, c.width, c.deviation)}});
  }
  add_layer_norm(unit, "final_norm", "transformer.ln_f", c.width);
  if (c.tied) {
    unit["words"].tensors[0].aliases = {"lm_head.weight"};
  } else {
    unit.add("head", {{token_table("lm_head", c.vocabulary, c.width, c.deviation)}});
  }
  return unit;
}

UnitSpec layer_unit(const Config& c, const std::string& at) {
  UnitSpec unit;
  const double usual = c.deviation * std::sqrt(c.width_scale), residual = usual / std::sqrt(2 * c.layers);
  const auto add_linear = [&](const std::string& name, const char* path, int64_t in, int64_t out,
                              double deviation) {
    unit.add(name, {.tensors = {matrix(at + path, in, out, deviation)}, .transposed = true});
    unit.add(name + ".bias", biases({{at + path, out}}));
  };
  add_layer_norm(unit, "attention_norm", at + "ln_1", c.width);
  add_linear("qkv", "attn.c_attn", c.width, 3 * c.width, usual);
  add_linear("attention_out", "attn.c_proj", c.width, c.width, residual);
  add_layer_norm(unit, "mlp_norm", at + "ln_2", c.width);
  add_linear("down", "mlp.c_proj", c.hidden, c.width, residual);
  add_linear("up", "mlp.c_fc", c.width, c.hidden, usual);
  if (c.activation.gated) add_linear("gate", "mlp.c_fc2", c.width, c.hidden, usual);
  return unit;
}

// GPT-2's linear layers are transformers' Conv1D, which stores its matrix as [in, out].
ops::Linear conv1d(Weights w, std::string_view name) { return w.linear(name).transposed(); }

at::Tensor norm(const Config& c, const at::Tensor& x, Weights w, std::string_view name) {
  return ops::layer_norm(x, w[name], w.bias(name), c.epsilon);
}

at::Tensor slopes(const Config& c, Scope& scope, Weights w, BlockInputs) {
  const double stretch = c.trained_length
                             ? std::max(1.0, static_cast<double>(scope.max_length()) / *c.trained_length)
                             : c.stretch;
  return w["slopes"].unpadded().value.flatten().to(at::kFloat).div(stretch);
}

at::Tensor embed(const Config& c, Scope& scope, Weights w, BlockInputs) {
  const at::ScalarType type = w["words"].value.scalar_type();
  at::Tensor x = scope.with_noise(ops::embed(w["words"], scope.tokens().ids, type));
  if (!c.alibi) x = x.add(ops::embed(w["positions"], scope.tokens().positions(), type));
  return scope.drop(scaled(x, c.embedding_scale), c.embedding_dropout);
}

// in[0] is the previous layer's output. With ALiBi, in[1] holds the slopes.
at::Tensor layer(const Config& c, Scope& scope, Weights w, BlockInputs in, int64_t index) {
  const at::Tensor attended =
      scope.self_attention({.queries = ops::linear(norm(c, in[0], w, "attention_norm"), conv1d(w, "qkv")),
                            .slopes = c.alibi ? in[1].detach() : at::Tensor()},
                           {.heads = c.heads,
                            .causal = true,
                            .dropout = scope.dropout(c.attention_dropout),
                            .scale = c.score_scale / static_cast<float>(c.scale_by_layer ? index + 1 : 1)});
  const at::Tensor x = scope.drop(ops::linear(attended, conv1d(w, "attention_out")), c.dropout, in[0]);
  std::vector up{conv1d(w, "up")};
  if (c.activation.gated) up.insert(up.begin(), conv1d(w, "gate"));
  return scope.drop(ops::feed_forward(norm(c, x, w, "mlp_norm"), up, c.activation, {}, conv1d(w, "down"),
                                      scope.recomputing(/*ends_block=*/true)),
                    c.dropout, x);
}

ModelOutput final_states(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  return {scaled(norm(c, scope.predicting(in[0]), w, "final_norm"), c.logit_scale),
          {w.linear(c.tied ? "words" : "head")},
          w};
}

}  // namespace

Model make_gpt2(Fields& fields) {
  const Config c = read_config(fields);
  const LayerCost cost{kept_states_cost(1),
                       attention_cost({.width = c.width,
                                       .heads = c.heads,
                                       .key_heads = c.heads,
                                       .head_width = c.width / c.heads,
                                       .causal = true,
                                       .alibi = c.alibi,
                                       .drops = c.attention_dropout > 0}),
                       kept_states_cost(2), feed_forward_cost(c.width, c.hidden, c.activation)};
  Model model{
      .units = {root_unit(c)},
      .kind = ModelKind::kDecoder,
      .dimensions = {.vocabulary = c.vocabulary, .width = c.width, .layers = std::vector(c.layers, cost)},
      .positions = c.positions};
  BlockList blocks(model, c);
  std::vector<size_t> inputs{blocks.add(0, {}, embed)};
  if (c.alibi) inputs.push_back(blocks.add(0, {}, slopes));
  for (int64_t i = 0; i < c.layers; ++i) {
    const std::string at = fmt::format("h.{}.", i);
    model.units.push_back(layer_unit(c, "transformer." + at));
    for (const std::string& mask : {at + "attn.bias", at + "attn.masked_bias"})
      model.unused_tensors.insert({mask, "transformer." + mask});
    inputs[0] = blocks.add_layer(1 + i, inputs, [i](auto&&... arguments) { return layer(arguments..., i); });
  }
  blocks.add_last(0, {inputs[0]}, final_states);
  allow_spelling(model.units, "transformer.", "");
  return model;
}

}  // namespace strain
