// BERT with its masked-language-model head. Every token is of the first segment.
#include <fmt/core.h>

#include "trainer/models/families.h"
#include "trainer/models/scope.h"
#include "trainer/models/specs.h"
#include "trainer/ops/autograd.h"

namespace strain {
namespace {

struct Config {
  int64_t vocabulary, width, hidden, layers, heads, positions, segments;
  Activation activation;
  float dropout, attention_dropout, epsilon;
  double deviation;
  bool tied;
  std::optional<int64_t> padding;
};

Config read_config(const Fields& fields) {
  fields.require("position_embedding_type", R"("absolute")");
  fields.require("is_decoder", "false");
  const int64_t vocabulary = fields.integer("vocab_size", 30522, 2, kMostTokens);
  const int64_t width = fields.integer("hidden_size", 768, 1, kMostWidth);
  return {.vocabulary = vocabulary,
          .width = width,
          .hidden = fields.integer("intermediate_size", 3072, 1, kMostWidth),
          .layers = fields.integer("num_hidden_layers", 12, 1, kMostLayers),
          .heads = read_divisor(fields, "num_attention_heads", 12, width),
          .positions = fields.integer("max_position_embeddings", 512, 1, kMostPositions),
          .segments = fields.integer("type_vocab_size", 2, 1, kMostTokens),
          .activation = {activation_named(fields.text("hidden_act", "gelu"), fields, "hidden_act")},
          .dropout = read_dropout(fields, "hidden_dropout_prob", 0.1),
          .attention_dropout = read_dropout(fields, "attention_probs_dropout_prob", 0.1),
          .epsilon = static_cast<float>(fields.real("layer_norm_eps", 1e-12, 0, 1)),
          .deviation = fields.real("initializer_range", 0.02, 0, 1000),
          .tied = fields.flag("tie_word_embeddings", true),
          .padding = fields.has_null("pad_token_id")
                         ? std::nullopt
                         : std::optional(read_padding(fields, vocabulary).value_or(0))};
}

// A name that is followed by a gap stands for a weight and its bias.
enum RootParam {
  kWords,
  kPositions,
  kSegments,
  kEmbeddingNorm,
  kTransform = 5,
  kTransformNorm = 7,
  kHeadBias = 9,
  kOwnHead
};
enum LayerParam {
  kQueriesKeysValues,
  kAttentionOut = 2,
  kAttentionNorm = 4,
  kFeedIn = 6,
  kFeedOut = 8,
  kFeedNorm = 10
};

void add_dense(UnitSpec& unit, const Config& c, const std::vector<std::string>& names, int64_t out,
               int64_t in) {
  ParamSpec weight;
  std::vector<std::pair<std::string, int64_t>> widths;
  for (const std::string& name : names) {
    weight.tensors.push_back(matrix(name, out, in, c.deviation));
    widths.emplace_back(name, out);
  }
  unit.params.insert(unit.params.end(), {weight, biases(widths)});
}

void add_norm(UnitSpec& unit, const Config& c, const std::string& owner) {
  const std::string name = owner + ".LayerNorm";
  unit.params.insert(unit.params.end(), {norm_weight(name, c.width), biases({{name, c.width}})});
}

UnitSpec root_unit(const Config& c) {
  const std::string at = "bert.embeddings", head = "cls.predictions";
  UnitSpec unit{{{{token_table(at + ".word_embeddings", c.vocabulary, c.width, c.deviation, c.padding)}},
                 {{matrix(at + ".position_embeddings", c.positions, c.width, c.deviation)}},
                 {{matrix(at + ".token_type_embeddings", c.segments, c.width, c.deviation)}}},
                /*tied=*/true};
  add_norm(unit, c, at);
  add_dense(unit, c, {head + ".transform.dense"}, c.width, c.width);
  add_norm(unit, c, head + ".transform");
  unit.params.push_back(biases({{head + (c.tied ? "" : ".decoder"), c.vocabulary}}));
  TensorSpec& bias = unit.params.back().tensors[0];
  bias.by_token = true;
  if (c.tied) {
    bias.aliases = {head + ".decoder.bias"};
    unit.params[kWords].tensors[0].aliases = {head + ".decoder.weight"};
  } else {
    unit.params.push_back({{token_table(head + ".decoder", c.vocabulary, c.width, c.deviation)}});
  }
  // A bare encoder's folder has no head.
  for (size_t i = kTransform; i < unit.params.size(); ++i) unit.params[i].tensors[0].may_be_absent = true;
  return unit;
}

UnitSpec layer_unit(const Config& c, int64_t index) {
  const std::string at = fmt::format("bert.encoder.layer.{}.", index), self = at + "attention.self.";
  UnitSpec unit;
  add_dense(unit, c, {self + "query", self + "key", self + "value"}, c.width, c.width);
  add_dense(unit, c, {at + "attention.output.dense"}, c.width, c.width);
  add_norm(unit, c, at + "attention.output");
  add_dense(unit, c, {at + "intermediate.dense"}, c.hidden, c.width);
  add_dense(unit, c, {at + "output.dense"}, c.width, c.hidden);
  add_norm(unit, c, at + "output");
  return unit;
}

at::Tensor dense(const at::Tensor& x, Weights w, size_t param) {
  return ops::linear(x, w[param], w[param + 1]);
}

at::Tensor norm(const Config& c, const at::Tensor& x, Weights w, size_t param) {
  return ops::layer_norm(x, w[param], w[param + 1], c.epsilon);
}

at::Tensor embed(const Config& c, Scope& scope, Weights w, Earlier) {
  const at::ScalarType type = w[kWords].value.scalar_type();
  const at::Tensor sum = ops::embed(w[kWords], scope.tokens().ids, type, c.padding)
                             .add(ops::tracked(w[kSegments])[0])
                             .add(ops::embed(w[kPositions], scope.tokens().positions(), type));
  return scope.drop(norm(c, sum, w, kEmbeddingNorm), c.dropout);
}

at::Tensor layer(const Config& c, Scope& scope, Weights w, Earlier in) {
  const at::Tensor attended = scope.self_attention({dense(in[0], w, kQueriesKeysValues)},
                                                   {.heads = c.heads,
                                                    .dropout = scope.dropout(c.attention_dropout),
                                                    .scale = usual_scale(c.width / c.heads)});
  const at::Tensor x =
      norm(c, scope.drop(dense(attended, w, kAttentionOut), c.dropout, in[0]), w, kAttentionNorm);
  const at::Tensor fed = ops::feed_forward(x, {{.weight = w[kFeedIn], .bias = w[kFeedIn + 1]}}, c.activation,
                                           {}, {w[kFeedOut], w[kFeedOut + 1]});
  return norm(c, scope.drop(fed, c.dropout, x), w, kFeedNorm);
}

at::Tensor head(const Config& c, Scope& scope, Weights w, Earlier in) {
  const at::Tensor x = ops::activate(dense(scope.predicting(in[0]), w, kTransform), c.activation, {});
  return scope.predict(norm(c, x, w, kTransformNorm), {w[c.tied ? kWords : kOwnHead], w[kHeadBias]});
}

}  // namespace

Model make_bert(const Fields& fields) {
  const Config c = read_config(fields);
  Model model{.units = {root_unit(c)},
              .objective = Objective::kMasked,
              .dimensions = {.layers = c.layers,
                             .vocabulary = c.vocabulary,
                             .width = c.width,
                             .hidden = c.hidden,
                             .heads = c.heads,
                             .key_heads = c.heads,
                             .head_width = c.width / c.heads,
                             .activation = c.activation,
                             .labelled_share = 0.15},
              .positions = c.positions,
              .unused_tensors = {"cls.seq_relationship.weight", "cls.seq_relationship.bias"}};
  for (const std::string name : {"pooler.dense.weight", "pooler.dense.bias", "embeddings.position_ids"}) {
    model.unused_tensors.insert({name, "bert." + name});
  }
  if (!c.tied) model.unused_tensors.insert("cls.predictions.bias");
  BlockList blocks(model, c);
  size_t x = blocks.add(0, {}, embed);
  for (int64_t i = 0; i < c.layers; ++i) {
    model.units.push_back(layer_unit(c, i));
    x = blocks.add(1 + i, {x}, layer);
  }
  blocks.add(0, {x}, head);
  allow_spelling(model.units, "bert.", "");
  allow_spelling(model.units, "LayerNorm.weight", "LayerNorm.gamma");
  allow_spelling(model.units, "LayerNorm.bias", "LayerNorm.beta");
  return model;
}

}  // namespace strain
