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
    UnitSpec unit{.persistent = true};
    unit.add("words", {{embedding}});
    unit.add("encoder_position_bias", bias("encoder"));
    unit.add("decoder_position_bias", bias("decoder"));
    unit.add("encoder_norm", norm("encoder.final_layer_norm"));
    unit.add("decoder_norm", norm("decoder.final_layer_norm"));
    return unit;
  }

  UnitSpec layer(std::string_view stack, int64_t index) const {
    UnitSpec unit;
    int sublayers = 0;
    // Adds the next sublayer's norm, and returns the prefix of its other tensors.
    const auto begin_sublayer = [&](const std::string& norm_name, std::string_view module) {
      const std::string prefix = fmt::format("{}.block.{}.layer.{}.", stack, index, sublayers++);
      unit.add(norm_name, norm(prefix + "layer_norm"));
      return fmt::format("{}{}.", prefix, module);
    };

    std::string at = begin_sublayer("attention_norm", "SelfAttention");
    unit.add("qkv", {{queries(at), projection(at + "k", inner_), projection(at + "v", inner_)}});
    unit.add("attention_out", out(at + "o", inner_));
    if (stack == "decoder") {
      at = begin_sublayer("cross_norm", "EncDecAttention");
      unit.add("cross_q", {{queries(at)}});
      unit.add("cross_kv", {{projection(at + "k", inner_), projection(at + "v", inner_)}}).reads_encoder =
          true;
      unit.add("cross_out", out(at + "o", inner_));
    }
    at = begin_sublayer("mlp_norm", "DenseReluDense");
    if (c_.activation.gated) {
      unit.add("up", {{projection(at + "wi_0", c_.d_ff), projection(at + "wi_1", c_.d_ff)}});
    } else {
      unit.add("up", {{projection(at + "wi", c_.d_ff)}});
    }
    unit.add("down", out(at + "wo", c_.d_ff));
    return unit;
  }

  UnitSpec head() const {
    UnitSpec unit{.persistent = true};
    unit.add("head", {{table(kHeadName)}});
    return unit;
  }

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

  // The queries' weights start small, because T5 does not scale its attention scores.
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
