#include <ATen/ops/arange.h>
#include <fmt/core.h>

#include "trainer/models/costs/attention.h"
#include "trainer/models/costs/feed_forward.h"
#include "trainer/models/families/bert.h"
#include "trainer/ops/autograd.h"

namespace strain::bert {
namespace {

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

std::optional<int64_t> padding_position(const Config& c) {
  return c.counts_after_padding ? c.padding : std::nullopt;
}

UnitSpec root_unit(const Config& c) {
  const std::string at = c.names.base + ".embeddings.", head = c.names.head;
  UnitSpec unit{.persistent = true};
  unit.add("words", {{token_table(at + "word_embeddings", c.vocabulary, c.width, c.deviation, c.padding)}});
  unit.add("positions", {{matrix(at + "position_embeddings", c.positions, c.width, c.deviation)}});
  unit["positions"].tensors[0].padding_row = padding_position(c);
  unit.add("segments", {{matrix(at + "token_type_embeddings", c.segments, c.width, c.deviation)}});
  add_layer_norm(unit, "embedding_norm", at + "LayerNorm", c.width);

  const size_t first_of_head = unit.params.size();
  add_linear(unit, c, "transform", {head + c.names.transform}, c.width, c.width);
  add_layer_norm(unit, "transform_norm", head + c.names.transform_norm, c.width);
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
  const std::string at = fmt::format("{}.encoder.layer.{}.", c.names.base, index),
                    self = at + "attention.self.";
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

at::Tensor position_ids(const Config& c, const Tokens& tokens) {
  const at::Tensor& places = tokens.positions();
  if (!c.counts_after_padding) return places;
  // Masking can put a padding token anywhere, as a random replacement.
  const at::Tensor counts = tokens.ids.ne(*c.padding).to(at::kLong), totals = counts.cumsum(0);
  const at::Tensor first_rows = at::arange(places.numel(), places.options()).sub_(places);
  return totals.sub(totals.sub(counts).index_select(0, first_rows)).mul_(counts).add_(*c.padding);
}

at::Tensor embed(const Config& c, Scope& scope, Weights w, BlockInputs) {
  const at::ScalarType type = w["words"].value.scalar_type();
  const at::Tensor sum =
      scope.with_noise(ops::embed(w["words"], scope.tokens().ids, type, c.padding))
          .add(ops::tracked(w["segments"])[0])
          .add(ops::embed(w["positions"], position_ids(c, scope.tokens()), type, padding_position(c)));
  return scope.drop(norm(c, sum, w, "embedding_norm"), c.dropout);
}

at::Tensor layer(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  const at::Tensor attended = scope.self_attention({ops::linear(in[0], w.linear("qkv"))},
                                                   {.heads = c.heads,
                                                    .dropout = scope.dropout(c.attention_dropout),
                                                    .scale = usual_scale(c.width / c.heads)});
  const at::Tensor x = norm(c, scope.drop(ops::linear(attended, w.linear("attention_out")), c.dropout, in[0]),
                            w, "attention_norm");
  const at::Tensor mlp = ops::feed_forward(x, {w.linear("up")}, c.activation, {}, w.linear("down"),
                                           scope.recomputing(/*ends_block=*/false));
  return norm(c, scope.drop(mlp, c.dropout, x), w, "mlp_norm");
}

ModelOutput final_states(const Config& c, Scope& scope, Weights w, BlockInputs in) {
  const at::Tensor x =
      ops::activate(ops::linear(scope.predicting(in[0]), w.linear("transform")), c.head_activation, {});
  return {norm(c, x, w, "transform_norm"), {w.linear(c.tied ? "words" : "head")}, w};
}

}  // namespace

Config read_config(const Fields& fields, Names names, int64_t vocabulary, int64_t padding) {
  fields.require("position_embedding_type", R"("absolute")");
  fields.require("is_decoder", "false");
  vocabulary = fields.integer("vocab_size", vocabulary, 2, kMostTokens);
  const int64_t width = fields.integer("hidden_size", 768, 1, kMostWidth);
  const float dropout = read_dropout(fields, "hidden_dropout_prob", 0.1);
  const Activation activation{activation_named(fields.text("hidden_act", "gelu"), fields, "hidden_act")};
  return {.names = std::move(names),
          .vocabulary = vocabulary,
          .width = width,
          .hidden = fields.integer("intermediate_size", 3072, 1, kMostWidth),
          .layers = fields.integer("num_hidden_layers", 12, 1, kMostLayers),
          .heads = read_divisor(fields, "num_attention_heads", 12, width),
          .positions = fields.integer("max_position_embeddings", 512, 1, kMostPositions),
          .segments = fields.integer("type_vocab_size", 2, 1, kMostTokens),
          .activation = activation,
          .head_activation = activation,
          .dropout = dropout,
          .attention_dropout = read_dropout(fields, "attention_probs_dropout_prob", 0.1),
          .classifier_dropout =
              fields.has("classifier_dropout") ? read_dropout(fields, "classifier_dropout", 0) : dropout,
          .epsilon = static_cast<float>(fields.real("layer_norm_eps", 1e-12, 0, 1)),
          .deviation = fields.real("initializer_range", 0.02, 0, 1000),
          .tied = fields.flag("tie_word_embeddings", true),
          .padding = fields.has_null("pad_token_id")
                         ? std::nullopt
                         : std::optional(read_padding(fields, vocabulary).value_or(padding))};
}

Model build(const Config& c) {
  const LayerCost cost{attention_cost({.width = c.width,
                                       .heads = c.heads,
                                       .key_heads = c.heads,
                                       .head_width = c.width / c.heads,
                                       .drops = c.attention_dropout > 0}),
                       kept_states_cost(2), feed_forward_cost(c.width, c.hidden, c.activation),
                       kept_states_cost(1)};
  Model model{.units = {root_unit(c)},
              .kind = ModelKind::kEncoder,
              .dimensions = {.vocabulary = c.vocabulary,
                             .width = c.width,
                             .layers = std::vector(c.layers, cost),
                             .labelled_share = 0.15},
              .positions = c.positions - (c.counts_after_padding ? *c.padding + 1 : 0)};
  const std::string base = c.names.base + '.';
  for (const std::string name : {"pooler.dense.weight", "pooler.dense.bias", "embeddings.position_ids"}) {
    model.unused_tensors.insert({name, base + name});
  }
  BlockList blocks(model, c);
  size_t x = blocks.add(0, {}, embed);
  for (int64_t i = 0; i < c.layers; ++i) {
    model.units.push_back(layer_unit(c, i));
    x = blocks.add_layer(1 + i, {x}, layer);
  }
  blocks.add_last(0, {x}, final_states);
  allow_spelling(model.units, base, "");
  allow_spelling(model.units, "LayerNorm.weight", "LayerNorm.gamma");
  allow_spelling(model.units, "LayerNorm.bias", "LayerNorm.beta");
  return model;
}

void add_classifier(Model& model, const Config& c, const ClassifierLayout& layout, Classifier& classifier) {
  classifier.pooling = Pooling::kFirstToken;
  for (const char* name :
       {"transform", "transform.bias", "transform_norm", "transform_norm.bias", "words.bias"})
    remove_from_head(model, name);
  remove_language_head(model, c.names.head + ".decoder");

  UnitSpec& root = model.units.front();
  add_linear(root, c, "pooler", {layout.dense}, c.width, c.width);
  // The folder of a masked language model may lack the dense layer. BERT's is part of the encoder, so a bare
  // encoder's folder has it under a shorter name.
  for (const char* name : {"pooler", "pooler.bias"}) {
    TensorSpec& tensor = root[name].tensors[0];
    tensor.may_be_absent = true;
    if (!tensor.name.starts_with(c.names.base)) continue;
    tensor.aliases = {tensor.name.substr(c.names.base.size() + 1)};
    for (const std::string& spelling : {tensor.name, tensor.aliases[0]}) model.unused_tensors.erase(spelling);
  }
  add_linear(root, c, kClassifierHead, {layout.output}, std::ssize(classifier.labels.names), c.width);

  const auto pooled_states = [input_rate = layout.drops_input ? c.classifier_dropout : 0](
                                 const Config& config, Scope& scope, Weights w, BlockInputs in) {
    const DropoutKeys& keys = scope.batch().pooled_dropout_keys;
    const at::Tensor first = ops::dropout_add(scope.predicting(in[0]), keys.at(input_rate, /*site=*/1));
    const at::Tensor pooled = ops::linear(first, w.linear("pooler")).tanh();
    return ModelOutput{ops::dropout_add(pooled, keys.at(config.classifier_dropout, /*site=*/0)),
                       {w.linear(kClassifierHead)},
                       w};
  };
  const std::vector<size_t> inputs = model.blocks.back().inputs;
  model.blocks.pop_back();
  BlockList(model, c).add_last(0, inputs, pooled_states);
}

}  // namespace strain::bert
