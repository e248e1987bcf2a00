// ModernBERT: an encoder with norms before its sublayers, RoPE, a gated feed-forward layer, and a window on
// both sides in most layers.
#include <fmt/core.h>

#include <cmath>

#include "trainer/models/costs/attention.h"
#include "trainer/models/costs/feed_forward.h"
#include "trainer/models/decoder/config.h"
#include "trainer/models/rope_table.h"

namespace strain::modernbert {
namespace {

struct Config {
  int64_t vocabulary, width, hidden, layers, heads, positions;
  int64_t window;  // of the layers that have one
  Activation activation, head_activation;
  bool norm_bias, attention_bias, mlp_bias, transform_bias, head_bias, tied;
  float embedding_dropout, attention_dropout, mlp_dropout, classifier_dropout, epsilon;
  double deviation;
  float cutoff;
  std::optional<int64_t> padding;
  Pooling pooling;

  // The deviation of the matrices that write into the residual stream, and of the head's.
  double output_deviation() const { return deviation / std::sqrt(2 * to_real(layers)); }
};

Config read_config(Fields& fields) {
  fields.require("is_causal", "false");
  const int64_t vocabulary = fields.integer("vocab_size", 50368, 2, kMostTokens);
  const int64_t width = fields.integer("hidden_size", 768, 1, kMostWidth);
  const int64_t heads = read_divisor(fields, "num_attention_heads", 12, width);
  if (width / heads % 2 != 0)
    fields.refuse("num_attention_heads", "a number that gives heads of an even width");
  const int64_t each_side = fields.integer("local_attention", 128, 1, INT32_MAX) / 2;
  const std::string pooling = fields.text("classifier_pooling", "cls");
  if (pooling != "cls" && pooling != "mean") fields.refuse("classifier_pooling", "cls or mean");
  const auto activation = [&](const char* key) {
    return activation_named(fields.text(key, "gelu"), fields, key);
  };
  return {.vocabulary = vocabulary,
          .width = width,
          .hidden = fields.integer("intermediate_size", 1152, 1, kMostWidth),
          .layers = fields.integer("num_hidden_layers", 22, 1, kMostLayers),
          .heads = heads,
          .positions = fields.integer("max_position_embeddings", 8192, 1, kMostPositions),
          .window = fields.integer("sliding_window", each_side, 0, INT32_MAX) + 1,
          .activation = {activation("hidden_activation"), /*gated=*/true},
          .head_activation = {activation("classifier_activation")},
          .norm_bias = fields.flag("norm_bias", false),
          .attention_bias = fields.flag("attention_bias", false),
          .mlp_bias = fields.flag("mlp_bias", false),
          .transform_bias = fields.flag("classifier_bias", false),
          .head_bias = fields.flag("decoder_bias", true),
          .tied = fields.flag("tie_word_embeddings", true),
          .embedding_dropout = read_dropout(fields, "embedding_dropout", 0),
          .attention_dropout = read_dropout(fields, "attention_dropout", 0),
          .mlp_dropout = read_dropout(fields, "mlp_dropout", 0),
          .classifier_dropout = read_dropout(fields, "classifier_dropout", 0),
          .epsilon = static_cast<float>(fields.real("norm_eps", 1e-5, 0, 1)),
          .deviation = fields.real("initializer_range", 0.02, 0, 1000),
          .cutoff = static_cast<float>(fields.real("initializer_cutoff_factor", 2, 0.1, 1000)),
          .padding = decoder::padding_or_default(fields, vocabulary, 50283),
          .pooling = pooling == "mean" ? Pooling::kMean : Pooling::kFirstToken};
}

// Adds parameters to a unit. Their modules' names start with `path`.
struct Adder {
  const Config& c;
  UnitSpec& unit;
  std::string path;

  void weight(const std::string& name, TensorSpec tensor) const {
    tensor.cutoff = c.cutoff;
    unit.add(name, {{std::move(tensor)}});
  }

  void linear(const std::string& name, const std::string& module, int64_t out, int64_t in, double deviation,
              bool biased) const {
    weight(name, matrix(path + module, out, in, deviation));
    if (biased) unit.add(name + ".bias", biases({{path + module, out}}));
  }

  void norm(const std::string& name, const std::string& module) const {
    unit.add(name, norm_weight(path + module, c.width));
    if (c.norm_bias) unit.add(name + ".bias", biases({{path + module, c.width}}));
  }
};

// Holds the embedding and the head's last layer. The padding token's row starts at random like the others.
UnitSpec root_unit(const Config& c) {
  UnitSpec unit{.persistent = true};
  const Adder add{c, unit};
  add.weight("words", token_table("model.embeddings.tok_embeddings", c.vocabulary, c.width, c.deviation));
  add.norm("embedding_norm", "model.embeddings.norm");
  if (c.tied) {
    unit["words"].tensors[0].aliases = {"decoder.weight"};
  } else {
    add.weight("head", token_table("decoder", c.vocabulary, c.width, c.output_deviation()));
    unit["head"].tensors[0].may_be_absent = true;
  }
  if (c.head_bias) {
    TensorSpec& bias =
        unit.add(c.tied ? "words.bias" : "head.bias", biases({{"decoder", c.vocabulary}})).tensors[0];
    bias.by_token = bias.may_be_absent = true;
  }
  return unit;
}

UnitSpec layer_unit(const Config& c, int64_t index) {
  UnitSpec unit;
  const Adder add{c, unit, fmt::format("model.layers.{}.", index)};
  if (index > 0) add.norm("attention_norm", "attn_norm");
  add.linear("qkv", "attn.Wqkv", 3 * c.width, c.width, c.deviation, c.attention_bias);
  add.linear("attention_out", "attn.Wo", c.width, c.width, c.output_deviation(), c.attention_bias);
  add.norm("mlp_norm", "mlp_norm");
  add.linear("gate_up", "mlp.Wi", 2 * c.hidden, c.width, c.deviation, c.mlp_bias);
  add.linear("down", "mlp.Wo", c.width, c.hidden, c.output_deviation(), c.mlp_bias);
  return unit;
}

// Holds what both heads compute before their last layer. A matrix without a bias in the persistent unit would
// count as a table, and so get no adapter.
UnitSpec transform_unit(const Config& c) {
  UnitSpec unit;
  const Adder add{c, unit};
  add.linear("transform", "head.dense", c.width, c.width, c.output_deviation(), c.transform_bias);
  add.norm("transform_norm", "head.norm");
  // The folder of a bare encoder has no head.
  for (ParamSpec& param : unit.params) param.tensors[0].may_be_absent = true;
  add.norm("final_norm", "model.final_norm");
  return unit;
}

at::Tensor norm(const Config& c, const at::Tensor& x, Weights w, std::string_view name) {
  return ops::layer_norm(x, w[name], c.norm_bias ? w.bias(name) : Weight{x.new_zeros({c.width})}, c.epsilon);
}

at::Tensor embed(const Config& c, Scope& scope, Weights w, BlockInputs) {
  const at::Tensor words =
      ops::embed(w["words"], scope.tokens().ids, w["words"].value.scalar_type(), c.padding);
  return scope.drop(norm(c, scope.with_noise(words), w, "embedding_norm"), c.embedding_dropout);
}

// in[0] is the previous layer's output, and in[1] holds the RoPE cosines and sines. The first layer has no
// norm before its attention, since the embedding ends with one.
at::Tensor layer(const Config& c, Scope& scope, Weights w, BlockInputs in, bool is_first, int64_t window) {
  const at::Tensor qkv = ops::linear(is_first ? in[0] : norm(c, in[0], w, "attention_norm"), w.linear("qkv"));
  const at::Tensor attended = scope.self_attention({ops::rotate(qkv, in[1].detach(), 2 * c.heads)},
                                                   {.heads = c.heads,
                                                    .dropout = scope.dropout(c.attention_dropout),
                                                    .scale = usual_scale(c.width / c.heads),
                                                    .window = window});
  const at::Tensor x =
      scope.drop(ops::linear(attended, w.linear("attention_out")), c.attention_dropout, in[0]);
  return x.add(ops::feed_forward(norm(c, x, w, "mlp_norm"), {w.linear("gate_up")}, c.activation,
                                 scope.dropout(c.mlp_dropout), w.linear("down"),
                                 scope.recomputing(/*ends_block=*/true)));
}

at::Tensor mean_of_each(const Sequences& sequences, const at::Tensor& x) {
  std::vector<int64_t> owners, lengths(sequences.count());
  for (int64_t i = 0; i < sequences.count(); ++i) {
    lengths[i] = sequences.length(i);
    owners.insert(owners.end(), lengths[i], i);
  }
  const at::Tensor sums = x.new_zeros({sequences.count(), x.size(1)}, at::kFloat)
                              .index_add_(0, upload(owners, x.device()), x.to(at::kFloat));
  return sums.div(upload(lengths, x.device()).unsqueeze(1)).to(x.scalar_type());
}

// Appends the block that gives the head's last layer its input, from the output of the block `last_layer`.
size_t add_transform(Model& model, const Config& config, size_t last_layer, bool takes_means) {
  const auto transform = [takes_means](const Config& c, Scope& scope, Weights w, BlockInputs in) {
    const at::Tensor x = takes_means ? mean_of_each(scope.tokens().sequences, norm(c, in[0], w, "final_norm"))
                                     : norm(c, scope.predicting(in[0]), w, "final_norm");
    return norm(c, ops::activate(ops::linear(x, w.linear("transform")), c.head_activation, {}), w,
                "transform_norm");
  };
  return BlockList(model, config).add(model.units.size() - 1, {last_layer}, transform);
}

ModelOutput final_states(const Config& c, Scope&, Weights w, BlockInputs in) {
  return {in[0], {w.linear(c.tied ? "words" : "head")}, w};
}

ModelOutput pooled_states(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  const Dropout dropout = scope.batch().pooled_dropout_keys.at(c.classifier_dropout, /*site=*/0);
  return {ops::dropout_add(in[0], dropout), {w.linear(kClassifierHead)}, w};
}

void add_classifier(Model& model, const Config& c, Classifier& classifier) {
  classifier.pooling = c.pooling;
  remove_from_head(model, "words.bias");
  remove_language_head(model, "decoder");
  Adder{c, model.units.front()}.linear(kClassifierHead, "classifier", std::ssize(classifier.labels.names),
                                       c.width, usual_scale(c.width), /*biased=*/true);
  model.blocks.resize(model.blocks.size() - 2);
  const size_t transformed = add_transform(model, c, model.blocks.size() - 1, c.pooling == Pooling::kMean);
  BlockList(model, c).add_last(0, {transformed}, pooled_states);
}

LayerCost layer_cost(const Config& c, int64_t window) {
  return {kept_states_cost(1),
          attention_cost({.width = c.width,
                          .heads = c.heads,
                          .key_heads = c.heads,
                          .head_width = c.width / c.heads,
                          .window = window,
                          .drops = c.attention_dropout > 0}),
          kept_states_cost(2), feed_forward_cost(c.width, c.hidden, c.activation)};
}

Model build(Fields& fields) {
  const Config c = read_config(fields);
  const int64_t period = fields.integer("global_attn_every_n_layers", 3, 1, INT32_MAX);
  const std::vector<bool> is_full = decoder::read_full_layers(
      fields, c.layers, decoder::kSlidingAttention, [&](int64_t index) { return index % period == 0; });
  Model model{.units = {root_unit(c)},
              .kind = ModelKind::kEncoder,
              .dimensions = {.vocabulary = c.vocabulary, .width = c.width, .labelled_share = 0.15},
              .positions = c.positions};
  BlockList blocks(model, c);
  const auto add_rope = [&](const LayerRope& type) {
    const Rope rope = read_rope(fields, c.width / c.heads, c.positions, type);
    model.positions = std::max(*model.positions, rope.positions());
    return blocks.add(
        0, {}, [rope](const Config&, Scope& scope, Weights, BlockInputs) { return rope_table(rope, scope); });
  };
  const size_t full_rope = add_rope({decoder::kFullAttention, 160000, "global_rope_theta", "rope_scaling"});
  const size_t sliding_rope =
      add_rope({decoder::kSlidingAttention, 10000, "local_rope_theta", "rope_scaling"});

  size_t x = blocks.add(0, {}, embed);
  for (int64_t i = 0; i < c.layers; ++i) {
    const int64_t window = is_full[i] ? 0 : c.window;
    model.units.push_back(layer_unit(c, i));
    model.dimensions.layers.push_back(layer_cost(c, window));
    x = blocks.add_layer(1 + i, {x, is_full[i] ? full_rope : sliding_rope},
                         [=](const Config& config, Scope& scope, Weights w, BlockInputs in) {
                           return layer(config, scope, w, in, i == 0, window);
                         });
  }
  model.units.push_back(transform_unit(c));
  blocks.add_last(0, {add_transform(model, c, x, /*takes_means=*/false)}, final_states);
  allow_spelling(model.units, "model.", "");
  model.add_classifier = [c](Model& changed, const Fields&, Classifier& classifier) {
    add_classifier(changed, c, classifier);
  };
  return model;
}

}  // namespace
}  // namespace strain::modernbert

namespace strain {

Model make_modernbert(Fields& fields) { return modernbert::build(fields); }

}  // namespace strain
