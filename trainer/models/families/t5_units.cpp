#include "trainer/models/families/t5_units.h"

#include <fmt/core.h>

#include <cmath>

namespace strain::t5 {
namespace {

class Specs {
 public:
  explicit Specs(const T5Config& config) : c_(config), inner_(config.num_heads * config.d_kv) {}

  UnitSpec root() const {
    TensorSpec embedding = table(kEmbeddingName);
    embedding.aliases = {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight"};
    if (!c_.own_head) embedding.aliases.emplace_back(kHeadName);
    return {{{{embedding}},
             bias("encoder"),
             bias("decoder"),
             norm("encoder.final_layer_norm"),
             norm("decoder.final_layer_norm")},
            /*tied=*/true};
  }

  UnitSpec layer(std::string_view stack, int64_t index) const {
    UnitSpec unit;
    int sublayers = 0;
    const auto begin_sublayer = [&](std::string_view name) {
      const std::string prefix = fmt::format("{}.block.{}.layer.{}.", stack, index, sublayers++);
      unit.params.push_back(norm(prefix + "layer_norm"));
      return fmt::format("{}{}.", prefix, name);
    };

    std::string at = begin_sublayer("SelfAttention");
    unit.params.push_back({{queries(at), projection(at + "k", inner_), projection(at + "v", inner_)}});
    unit.params.push_back(out(at + "o", inner_));
    if (stack == "decoder") {
      at = begin_sublayer("EncDecAttention");
      unit.params.push_back({{queries(at)}});
      unit.params.push_back({{projection(at + "k", inner_), projection(at + "v", inner_)}});
      unit.params.push_back(out(at + "o", inner_));
    }
    at = begin_sublayer("DenseReluDense");
    if (c_.activation.gated) {
      unit.params.push_back({{projection(at + "wi_0", c_.d_ff), projection(at + "wi_1", c_.d_ff)}});
    } else {
      unit.params.push_back({{projection(at + "wi", c_.d_ff)}});
    }
    unit.params.push_back(out(at + "wo", c_.d_ff));
    return unit;
  }

  UnitSpec head() const { return {{{{table(kHeadName)}}}, /*tied=*/true}; }

 private:
  TensorSpec matrix(const std::string& name, int64_t rows, int64_t columns, int64_t fan_in) const {
    return {name, {rows, columns}, 0, c_.initializer_factor / std::sqrt(static_cast<float>(fan_in))};
  }

  TensorSpec table(const std::string& name) const {
    TensorSpec tensor = matrix(name, c_.vocab_size, c_.d_model, 1);
    tensor.by_token = true;
    return tensor;
  }

  TensorSpec projection(const std::string& name, int64_t width) const {
    return matrix(name + ".weight", width, c_.d_model, c_.d_model);
  }

  // They start small, in place of the scaling that T5's scores lack.
  TensorSpec queries(const std::string& prefix) const {
    return matrix(prefix + "q.weight", inner_, c_.d_model, c_.d_model * c_.d_kv);
  }

  ParamSpec out(const std::string& name, int64_t width) const {
    return {{matrix(name + ".weight", c_.d_model, width, width)}};
  }

  ParamSpec norm(const std::string& name) const {
    return {{TensorSpec{name + ".weight", {c_.d_model}, c_.initializer_factor}}, /*decay=*/false};
  }

  ParamSpec bias(const std::string& stack) const {
    const std::string name = stack + ".block.0.layer.0.SelfAttention.relative_attention_bias.weight";
    return {{matrix(name, c_.relative_attention_num_buckets, c_.num_heads, c_.d_model)}, /*decay=*/false};
  }

  const T5Config& c_;
  int64_t inner_;
};

}  // namespace

std::vector<UnitSpec> units(const T5Config& config) {
  const Specs specs(config);
  std::vector<UnitSpec> all{specs.root()};
  for (int64_t i = 0; i < config.num_layers; ++i) all.push_back(specs.layer("encoder", i));
  for (int64_t i = 0; i < config.num_decoder_layers; ++i) all.push_back(specs.layer("decoder", i));
  if (config.own_head) all.push_back(specs.head());
  return all;
}

}  // namespace strain::t5
