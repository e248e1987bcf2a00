// BERT with its masked-language-model head, or with its pooler and a classifier. All tokens have token type
// 0.
#include <fmt/core.h>

#include "trainer/models/costs/attention.h"
#include "trainer/models/costs/feed_forward.h"
#include "trainer/models/scope.h"
#include "trainer/models/specs.h"
#include "trainer/ops/autograd.h"

namespace strain {
namespace {

struct Config {
  int64_t vocabulary, width, hidden, layers, heads, positions, segments;
  Activation activation;
  float dropout, attention_dropout, classifier_dropout, epsilon;
  double deviation;
  bool tied;
  std::optional<int64_t> padding;
};

Config read_config(const Fields& fields) {
  fields.require("position_embedding_type", R"("absolute")");
  fields.require("is_decoder", "false");
  const int64_t vocabulary = fields.integer("vocab_size", 30522, 2, kMostTokens);
  const int64_t width = fields.integer("hidden_size", 768, 1, kMostWidth);
  const float dropout = read_dropout(fields, "hidden_dropout_prob", 0.1);
  return {.vocabulary = vocabulary,
          .width = width,
          .hidden = fields.integer("intermediate_size", 3072, 1, kMostWidth),
          .layers = fields.integer("num_hidden_layers", 12, 1, kMostLayers),
          .heads = read_divisor(fields, "num_attention_heads", 12, width),
          .positions = fields.integer("max_position_embeddings", 512, 1, kMostPositions),
          .segments = fields.integer("type_vocab_size", 2, 1, kMostTokens),
          .activation = {activation_named(fields.text("hidden_act", "gelu"), fields, "hidden_act")},
          .dropout = dropout,
          .attention_dropout = read_dropout(fields, "attention_probs_dropout_prob", 0.1),
          .classifier_dropout =
              fields.has("classifier_dropout") ? read_dropout(fields, "classifier_dropout", 0) : dropout,
          .epsilon = static_cast<float>(fields.real("layer_norm_eps", 1e-12, 0, 1)),
          .deviation = fields.real("initializer_range", 0.02, 0, 1000),
          .tied = fields.flag("tie_word_embeddings", true),
          .padding = fields.has_null("pad_token_id")
                         ? std::nullopt
                         : std::optional(read_padding(fields, vocabulary).value_or(0))};
}

// Adds a linear layer that stacks the modules at `paths`, each of which has `out` outputs.
void add_linear(UnitSpec& unit, const Config& c, const std::string& name,
                const std::vector<std::string>& paths, int64_t out, int64_t in) {
  ParamSpec weight;
  std::vector<std::pair<std::string, int64_t>> widths;
  for (const std::string& path : paths) {
    weight.tensors.push_back(matrix(path, out, in, c.deviation));
    widths.emplace_back(path, out);
  }
  unit.add(name, weight);
  unit.add(name + ".bias", biases(widths));
}

// Holds the embeddings and the head.
UnitSpec root_unit(const Config& c) {
  const std::string at = "bert.embeddings.", head = "cls.predictions";
  UnitSpec unit{.persistent = true};
  unit.add("words", {{token_table(at + "word_embeddings", c.vocabulary, c.width, c.deviation, c.padding)}});
  unit.add("positions", {{matrix(at + "position_embeddings", c.positions, c.width, c.deviation)}});
  unit.add("segments", {{matrix(at + "token_type_embeddings", c.segments, c.width, c.deviation)}});
  add_layer_norm(unit, "embedding_norm", at + "LayerNorm", c.width);

  const size_t first_of_head = unit.params.size();
  add_linear(unit, c, "transform", {head + ".transform.dense"}, c.width, c.width);
  add_layer_norm(unit, "transform_norm", head + ".transform.LayerNorm", c.width);
  // A tied head is the word embedding, so the head's bias goes with that.
  ParamSpec bias = biases({{head + (c.tied ? "" : ".decoder"), c.vocabulary}});
  bias.tensors[0].by_token = true;
  if (c.tied) {
    bias.tensors[0].aliases = {head + ".decoder.bias"};
    unit["words"].tensors[0].aliases = {head + ".decoder.weight"};
    unit.add("words.bias", bias);
  } else {
    unit.add("head.bias", bias);
    unit.add("head", {{token_table(head + ".decoder", c.vocabulary, c.width, c.deviation)}});
  }
  // The folder of a bare encoder has no head.
  for (size_t i = first_of_head; i < unit.params.size(); ++i) unit.params[i].tensors[0].may_be_absent = true;
  return unit;
}

UnitSpec layer_unit(const Config& c, int64_t index) {
  const std::string at = fmt::format("bert.encoder.layer.{}.", index), self = at + "attention.self.";
  UnitSpec unit;
  add_linear(unit, c, "qkv", {self + "query", self + "key", self + "value"}, c.width, c.width);
  add_linear(unit, c, "attention_out", {at + "attention.output.dense"}, c.width, c.width);
  add_layer_norm(unit, "attention_norm", at + "attention.output.LayerNorm", c.width);
  add_linear(unit, c, "up", {at + "intermediate.dense"}, c.hidden, c.width);
  add_linear(unit, c, "down", {at + "output.dense"}, c.width, c.hidden);
  add_layer_norm(unit, "mlp_norm", at + "output.LayerNorm", c.width);
  return unit;
}

at::Tensor norm(const Config& c, const at::Tensor& x, Weights w, std::string_view name) {
  return ops::layer_norm(x, w[name], w.bias(name), c.epsilon);
}

at::Tensor embed(const Config& c, Scope& scope, Weights w, BlockInputs) {
  const at::ScalarType type = w["words"].value.scalar_type();
  const at::Tensor sum = scope.with_noise(ops::embed(w["words"], scope.tokens().ids, type, c.padding))
                             .add(ops::tracked(w["segments"])[0])
                             .add(ops::embed(w["positions"], scope.tokens().positions(), type));
  return scope.drop(norm(c, sum, w, "embedding_norm"), c.dropout);
}

at::Tensor layer(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  const at::Tensor attended = scope.self_attention({ops::linear(in[0], w.linear("qkv"))},
                                                   {.heads = c.heads,
                                                    .dropout = scope.dropout(c.attention_dropout),
                                                    .scale = usual_scale(c.width / c.heads)});
  const at::Tensor x = norm(c, scope.drop(ops::linear(attended, w.linear("attention_out")), c.dropout, in[0]),
                            w, "attention_norm");
  const at::Tensor mlp = ops::feed_forward(x, {w.linear("up")}, c.activation, {}, w.linear("down"));
  return norm(c, scope.drop(mlp, c.dropout, x), w, "mlp_norm");
}

ModelOutput final_states(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  const at::Tensor x =
      ops::activate(ops::linear(scope.predicting(in[0]), w.linear("transform")), c.activation, {});
  return {norm(c, x, w, "transform_norm"), {w.linear(c.tied ? "words" : "head")}, w};
}

ModelOutput pooled_states(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  const at::Tensor pooled = ops::linear(scope.predicting(in[0]), w.linear("pooler")).tanh();
  const Dropout dropout = scope.batch().pooled_dropout_keys.at(c.classifier_dropout, /*site=*/0);
  return {ops::dropout_add(pooled, dropout), {w.linear(kClassifierHead)}, w};
}

}  // namespace

Model make_bert(Fields& fields) {
  const Config c = read_config(fields);
  const LayerCost cost{attention_cost({.width = c.width,
                                       .heads = c.heads,
                                       .key_heads = c.heads,
                                       .head_width = c.width / c.heads,
                                       .drops = c.attention_dropout > 0}),
                       feed_forward_cost(c.width, c.hidden, c.activation), kept_states_cost(3)};
  Model model{.units = {root_unit(c)},
              .kind = ModelKind::kEncoder,
              .dimensions = {.vocabulary = c.vocabulary,
                             .width = c.width,
                             .layers = std::vector(c.layers, cost),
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
  blocks.add_last(0, {x}, final_states);
  allow_spelling(model.units, "bert.", "");
  allow_spelling(model.units, "LayerNorm.weight", "LayerNorm.gamma");
  allow_spelling(model.units, "LayerNorm.bias", "LayerNorm.beta");
  return model;
}

void add_bert_classifier(Model& model, const Fields& fields, int64_t outputs) {
  const Config c = read_config(fields);
  for (const char* name : {"transform", "transform.bias", "transform_norm", "transform_norm.bias",
                           "words.bias", "head", "head.bias"})
    remove_from_head(model, name);
  UnitSpec& root = model.units.front();
  std::erase(root["words"].tensors[0].aliases, "cls.predictions.decoder.weight");
  model.unused_tensors.insert("cls.predictions.decoder.weight");

  add_linear(root, c, "pooler", {"bert.pooler.dense"}, c.width, c.width);
  // The folder of a masked language model may have no pooler, and a bare encoder's names it without "bert.".
  for (const char* name : {"pooler", "pooler.bias"}) {
    TensorSpec& tensor = root[name].tensors[0];
    tensor.aliases = {tensor.name.substr(tensor.name.find('.') + 1)};
    tensor.may_be_absent = true;
    for (const std::string& spelling : {tensor.name, tensor.aliases[0]}) model.unused_tensors.erase(spelling);
  }
  add_linear(root, c, kClassifierHead, {"classifier"}, outputs, c.width);

  const std::vector<size_t> inputs = model.blocks.back().inputs;
  model.blocks.pop_back();
  BlockList(model, c).add_last(0, inputs, pooled_states);
}

}  // namespace strain
