#include "trainer/pretrained/parameter_targets.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/error.h"
#include "trainer/io/unicode.h"
#include "trainer/models/lora.h"
#include "trainer/pretrained/adapter_config.h"

namespace strain {
namespace {

// Returns a tensor's name from its module's own name on, such as "experts.down_proj" or "gate.weight".
std::string in_own_module(const std::string& name) { return name.substr(module_of(name).rfind('.') + 1); }

}  // namespace

ParameterTargets::ParameterTargets(std::span<const UnitSpec> units) {
  for (const UnitSpec& unit : units) {
    const bool were_layers = std::ranges::any_of(unit.params, [](const ParamSpec& param) {
      return param.is_expert_matrix() && param.tensors.front().experts->were_layers;
    });
    for (const ParamSpec& param : unit.params) {
      if (!param.bare && !param.is_expert_matrix()) continue;
      const TensorSpec& tensor = param.tensors.front();
      const std::string target = target_of(tensor);
      names_[target] = tensor.name;
      if (!were_layers) continue;
      if (!tensor.experts) {
        former_layers_[target] = target;
        continue;
      }
      for (const std::string& matrix : tensor.experts->matrix_names)
        former_layers_[fmt::format("{}.{}", module_of(target), matrix)] = target;
    }
  }
}

std::set<std::string> ParameterTargets::named(const std::string& name) const {
  std::set<std::string> targets, choices;
  for (const auto& [target, tensor] : names_) {
    if (names_module(name, tensor)) targets.insert(target);
    choices.insert(in_own_module(tensor));
  }
  if (!targets.empty()) return targets;
  if (choices.empty())
    throw Error("--lora_target_parameters: the model has no experts. Use --lora_target_modules.");
  throw Error(
      "--lora_target_parameters: {} is no matrix of the experts or of a router. Choose from {}, and give "
      "linear "
      "layers to --lora_target_modules.",
      in_quotes(name), fmt::join(choices, ", "));
}

std::set<std::string> ParameterTargets::holding(const std::set<std::string>& layers) const {
  std::set<std::string> targets;
  for (const std::string& layer : layers) targets.insert(former_layers_.at(layer));
  for (const auto& [layer, target] : former_layers_) {
    if (!targets.contains(target) || layers.contains(layer)) continue;
    throw Error(
        "--lora_target_modules selects a part of \"{}\", which takes one adapter as a whole. Add {}, or "
        "leave "
        "the other part out.",
        target, layer.substr(layer.rfind('.') + 1));
  }
  return targets;
}

std::vector<std::string> ParameterTargets::names_for(const std::set<std::string>& targets) const {
  std::set<std::string> names, partly_chosen;
  for (const auto& [target, tensor] : names_) {
    if (!targets.contains(target)) partly_chosen.insert(in_own_module(tensor));
  }
  for (const std::string& target : targets) {
    const std::string& tensor = names_.at(target);
    names.insert(partly_chosen.contains(in_own_module(tensor)) ? tensor : in_own_module(tensor));
  }
  return {names.begin(), names.end()};
}

}  // namespace strain
