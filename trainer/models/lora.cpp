#include "trainer/models/lora.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/error.h"
#include "trainer/formats/peft.h"

namespace strain {
namespace {

using Origins = std::map<std::string, TensorSpec>;

// PEFT trains a copy of each module to save, so a tied head and its embedding go separate ways.
void untie_head(UnitSpec& unit, const LoraChoice& choice, Origins& origins) {
  const auto is_trained = [&](const std::string& name) { return choice.trained.contains(name); };
  for (size_t i = 0, count = unit.params.size(); i < count; ++i) {
    const TensorSpec table = unit.params[i].tensors.front();
    const std::vector<std::string> tied = tied_names(table);
    if (tied.empty() || (!is_trained(table.name) && std::ranges::none_of(tied, is_trained))) continue;
    if (tied != std::vector<std::string>{kCausalHead}) {
      throw Error(
          "\"{}\" is one weight with \"{}\" in this model, and strain cannot train it beside an adapter. "
          "Keep "
          "it out of modules_to_save and add no tokens, or train without --use_peft.",
          table.name, fmt::join(tied, "\" and \""));
    }
    origins[kCausalHead] = table;
    TensorSpec head = table;
    head.name = kCausalHead;
    head.aliases.clear();
    unit.add(unit.params[i].name + std::string(kUntied), {{head}});
  }
}

void freeze_or_rename(ParamSpec& param, const LoraChoice& choice, Origins& origins) {
  const auto is_trained = [&](const TensorSpec& tensor) { return choice.trained.contains(tensor.name); };
  param.frozen = param.constant || std::ranges::none_of(param.tensors, is_trained);
  if (param.frozen) return;
  if (const auto left = std::ranges::find_if_not(param.tensors, is_trained); left != param.tensors.end()) {
    throw Error(
        "modules_to_save has \"{}\" but not \"{}\", and strain computes the two as one matrix. Name both, or "
        "neither.",
        module_of(std::ranges::find_if(param.tensors, is_trained)->name), module_of(left->name));
  }
  for (TensorSpec& tensor : param.tensors) {
    const auto untied = origins.find(tensor.name);
    const TensorSpec origin = untied != origins.end() ? untied->second : tensor;
    tensor.name.insert(0, kPeftPrefix);
    tensor.aliases.clear();
    tensor.in_folders.reset();
    if (tensor.experts) tensor.experts->saved_apart = false;
    origins[tensor.name] = origin;
  }
}

void add_adapter(UnitSpec& unit, size_t index, const LoraChoice& choice) {
  ParamSpec& layer = unit.params[index];
  AdapterSpec adapter{.dropout = choice.dropout};
  ParamSpec a, b;
  for (size_t i = 0; i < layer.tensors.size(); ++i) {
    const TensorSpec& tensor = layer.tensors[i];
    const std::string target = target_of(tensor);
    if (!choice.adapted.contains(target)) continue;
    const std::string module = adapter_module(target, choice.adapted);
    const int64_t experts = tensor.experts ? tensor.shape[0] : 1;
    const int64_t rows = tensor.shape[tensor.shape.size() - 2], columns = tensor.shape.back();
    const int64_t out = layer.transposed ? columns : rows, in = layer.transposed ? rows : columns;
    const auto [rank, scale] = choice.size_of(target);
    adapter.scale = scale;
    adapter.parts.push_back(i);
    a.tensors.push_back({fmt::format("{}{}{}", kPeftPrefix, module, kPeftSuffixA), {experts * rank, in}});
    b.tensors.push_back({fmt::format("{}{}{}", kPeftPrefix, module, kPeftSuffixB), {out, rank * experts}});
  }
  if (adapter.parts.empty()) return;
  layer.adapter = adapter;
  const std::string name = layer.name;  // adding a parameter moves `layer`
  unit.add(name + std::string(kLoraA), a);
  unit.add(name + std::string(kLoraB), b);
}

AdapterSizes measure_adapters(const Model& model, const LoraChoice& choice) {
  AdapterSizes sizes{.trains_head = choice.trained.contains(kCausalHead), .has_dropout = choice.dropout > 0};
  std::vector<bool> decodes(model.units.size());
  for (size_t block = model.first_decoding_block; block < model.blocks.size(); ++block)
    decodes[model.blocks[block].unit] = model.kind == ModelKind::kEncoderDecoder;
  double matrices = 0, trained = 0;
  for (size_t u = 0; u < model.units.size(); ++u) {
    const UnitSpec& unit = model.units[u];
    int64_t ranks = 0;
    for (const ParamSpec& param : unit.params) {
      if (!unit.persistent && unit.is_linear(param)) {
        matrices += static_cast<double>(param.numel());
        trained += param.trains() ? static_cast<double>(param.numel()) : 0;
      }
      if (!param.adapter) continue;
      int64_t& numel = unit.persistent                      ? sizes.label_numel
                       : decodes[u] && !param.reads_encoder ? sizes.target_numel
                                                            : sizes.source_numel;
      for (const std::string_view suffix : {kLoraA, kLoraB})
        numel += unit.params[unit.index_of(param.name, suffix)].numel();
      for (const size_t part : param.adapter->parts)
        ranks += choice.size_of(target_of(param.tensors[part])).rank;
    }
    sizes.layer_ranks = std::max(sizes.layer_ranks, ranks);
  }
  sizes.trained_share = trained / std::max(matrices, 1.0);
  return sizes;
}

}  // namespace

std::string module_of(const std::string& tensor_name) {
  return tensor_name.substr(0, tensor_name.rfind('.'));
}

std::string target_of(const TensorSpec& tensor) {
  return tensor.experts ? tensor.name : module_of(tensor.name);
}

// Another spelling of a table's name only drops a prefix, so it is the end of a longer name.
std::vector<std::string> tied_names(const TensorSpec& tensor) {
  std::vector<std::string> tied;
  if (!tensor.by_token) return tied;
  for (const std::string& alias : tensor.aliases) {
    const auto extends_it = [&](const std::string& name) { return name != alias && name.ends_with(alias); };
    if (!extends_it(tensor.name) && std::ranges::none_of(tensor.aliases, extends_it)) tied.push_back(alias);
  }
  return tied;
}

std::map<std::string, TensorSpec> add_lora(Model& model, const LoraChoice& choice) {
  Origins origins;
  for (UnitSpec& unit : model.units) {
    if (choice.has_language_head) untie_head(unit, choice, origins);
    for (size_t i = 0, count = unit.params.size(); i < count; ++i) {
      freeze_or_rename(unit.params[i], choice, origins);
      const ParamSpec& param = unit.params[i];
      if (param.frozen && (unit.is_linear(param) || param.bare || param.is_expert_matrix()))
        add_adapter(unit, i, choice);
    }
  }
  model.dimensions.adapters = measure_adapters(model, choice);
  return origins;
}

}  // namespace strain
