#include "trainer/models/decoder/layer_embeddings.h"

#include <ATen/ops/cat.h>

#include <cmath>
#include <numbers>

#include "trainer/models/specs.h"

namespace strain::decoder {
namespace {

// These name the shared values: the rows of the table, and the finished vectors of all layers.
constexpr const char *kTableRows = "layer table rows", *kLayerVectors = "layer vectors";

// Computes projection(activation(gate(x)) x the layer's vector).
struct EmbeddingGate {
  LayerEmbeddings embeddings;
  int64_t width, layer;

  void add_parameters(const LayerParameters& parameters) const {
    parameters.add_linear("embedding_gate", {{"per_layer_input_gate", embeddings.columns}}, width);
    parameters.add_linear("embedding_out", {{"per_layer_projection", width}}, embeddings.columns);
  }

  at::Tensor forward(const at::Tensor& x, LayerContext& context) const {
    const int64_t columns = embeddings.columns;
    const at::Tensor own = context.shared.at(kLayerVectors).tensor.narrow(1, layer * columns, columns);
    const at::Tensor gate = ops::linear(x, context.weights.linear("embedding_gate"));
    const at::Tensor gated =
        ops::activate(at::cat({gate, own}, 1), {embeddings.activation, /*gated=*/true}, {});
    return ops::linear(gated, context.weights.linear("embedding_out"));
  }

  // The gradient of all layers' vectors adds up in fp32, and each layer makes a term of that size.
  LayerCost cost() const {
    const auto memory = [columns = to_real(embeddings.columns),
                         layers = to_real(embeddings.layers)](const PassSizes& pass) {
      const double gradients = pass.tokens.count * layers * columns * (pass.element_bytes() + kFp32Bytes);
      return Footprint{3 * pass.per_token(columns), pass.trains() ? gradients : 0};
    };
    return {{.memory = memory, .matrix_numel = 2 * width * embeddings.columns}};
  }

  static std::vector<std::string> inputs() { return {kLayerVectors}; }
};

SharedInput table_lookup(const LayerEmbeddings& embeddings, const Decoder& d) {
  const int64_t all_columns = embeddings.layers * embeddings.columns;
  TensorSpec table =
      token_table("model.embed_tokens_per_layer", embeddings.tokens, all_columns, d.deviation, d.padding);
  table.by_token = embeddings.tokens == d.vocabulary;
  UnitSpec unit{.persistent = true};
  unit.add("table", {{table}});
  const auto forward = [padding = d.padding, scale = std::sqrt(embeddings.columns)](LayerContext& context) {
    const Weight& rows = context.weights["table"];
    return ops::embed(rows, context.scope.tokens().ids, rows.value.scalar_type(), padding).mul(scale);
  };
  const auto memory = [](const PassSizes&) { return Footprint(); };
  return {kTableRows, unit, {}, forward, {.memory = memory, .shared_width = all_columns}};
}

SharedInput mix_with_embeddings(const LayerEmbeddings& embeddings, const Decoder& d) {
  constexpr const char* kNorm = "per_layer_projection_norm";
  const int64_t all_columns = embeddings.layers * embeddings.columns;
  UnitSpec unit;
  const LayerParameters parameters{unit, "model.", d.deviation};
  parameters.add_linear("projection", {{"per_layer_model_projection", all_columns}}, d.width);
  d.norm.add_to(parameters, kNorm, embeddings.columns);
  const auto forward = [norm = d.norm, columns = embeddings.columns,
                        scale = 1 / std::sqrt(d.width)](LayerContext& context) {
    const at::Tensor projected =
        ops::linear(context.shared.at(kEmbeddings).tensor, context.weights.linear("projection"));
    const at::Tensor normalized = norm(projected.mul(scale), context.weights[kNorm], columns);
    return normalized.add(context.shared.at(kTableRows).tensor).mul(1 / std::numbers::sqrt2);
  };
  const auto memory = [all_columns](const PassSizes& pass) {
    return Footprint{pass.per_token(to_real(all_columns)), 2 * pass.per_token(to_real(all_columns))};
  };
  return {kLayerVectors,
          unit,
          {kEmbeddings, kTableRows},
          forward,
          {.memory = memory, .matrix_numel = d.width * all_columns, .shared_width = all_columns}};
}

}  // namespace

void LayerEmbeddings::add_to(Decoder& decoder) const {
  decoder.shared_inputs.push_back(table_lookup(*this, decoder));
  decoder.shared_inputs.push_back(mix_with_embeddings(*this, decoder));
  for (int64_t i = 0; i < layers; ++i)
    decoder.layers[i].push_back({"", EmbeddingGate{*this, decoder.width, i}, "post_per_layer_input_norm"});
}

}  // namespace strain::decoder
