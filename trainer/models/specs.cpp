#include "trainer/models/specs.h"

#include <fmt/core.h>

#include <map>

namespace strain {

float read_dropout(const Fields& fields, const std::string& key, double fallback) {
  return static_cast<float>(fields.real(key, fallback, 0, 0.99));
}

Activation::Function activation_named(const std::string& name, const Fields& fields, const std::string& key) {
  static const std::map<std::string, Activation::Function> known{{"relu", Activation::kRelu},
                                                                 {"gelu", Activation::kGelu},
                                                                 {"gelu_new", Activation::kGeluTanh},
                                                                 {"gelu_fast", Activation::kGeluTanh},
                                                                 {"gelu_pytorch_tanh", Activation::kGeluTanh},
                                                                 {"silu", Activation::kSilu},
                                                                 {"swish", Activation::kSilu}};
  const auto found = known.find(name);
  if (found == known.end())
    fields.refuse(key, "an activation that strain implements: relu, gelu, gelu_new or silu");
  return found->second;
}

std::optional<int64_t> read_padding(const Fields& fields, int64_t vocabulary_size) {
  if (!fields.has("pad_token_id")) return std::nullopt;
  // Early Llama folders have -1, which torch counts from the end.
  return (fields.integer("pad_token_id", 0, -vocabulary_size, vocabulary_size - 1) + vocabulary_size) %
         vocabulary_size;
}

int64_t read_divisor(const Fields& fields, const std::string& key, int64_t fallback, int64_t whole) {
  const int64_t divisor = fields.integer(key, fallback, 1, kMostHeads);
  if (whole % divisor != 0) fields.refuse(key, fmt::format("a divisor of {}", whole));
  return divisor;
}

TensorSpec matrix(const std::string& name, int64_t rows, int64_t columns, double deviation) {
  return {name + ".weight", {rows, columns}, 0, static_cast<float>(deviation)};
}

TensorSpec token_table(const std::string& name, int64_t tokens, int64_t width, double deviation,
                       std::optional<int64_t> padding) {
  TensorSpec table = matrix(name, tokens, width, deviation);
  table.by_token = true;
  table.padding_row = padding;
  return table;
}

ParamSpec norm_weight(const std::string& name, int64_t width) {
  return {{TensorSpec{name + ".weight", {width}, 1}}, /*decay=*/false};
}

ParamSpec biases(const std::vector<std::pair<std::string, int64_t>>& names_and_widths) {
  ParamSpec param{.decay = false};
  for (const auto& [name, width] : names_and_widths) param.tensors.push_back({name + ".bias", {width}});
  return param;
}

void add_layer_norm(UnitSpec& unit, const std::string& name, const std::string& path, int64_t width) {
  unit.add(name, norm_weight(path, width));
  unit.add(name + ".bias", biases({{path, width}}));
}

void allow_spelling(std::vector<UnitSpec>& units, std::string_view part, std::string_view other) {
  for (UnitSpec& unit : units) {
    for (ParamSpec& param : unit.params) {
      for (TensorSpec& tensor : param.tensors) {
        std::vector<std::string> names = tensor.aliases;
        names.push_back(tensor.name);
        for (std::string& name : names) {
          const size_t at = name.find(part);
          if (at != std::string::npos) tensor.aliases.push_back(name.replace(at, part.size(), other));
        }
      }
    }
  }
}

}  // namespace strain
