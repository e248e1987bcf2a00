#include "trainer/pretrained/modules.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <regex>

#include "runtime/error.h"
#include "trainer/formats/peft.h"
#include "trainer/io/unicode.h"
#include "trainer/models/lora.h"
#include "trainer/pretrained/adapter_config.h"

namespace strain {
namespace {

std::function<bool(const std::string&)> matcher_for(const std::string& target, bool as_pattern) try {
  if (!as_pattern) return [target](const std::string& path) { return names_module(target, path); };
  return [pattern = std::regex(target)](const std::string& path) { return std::regex_match(path, pattern); };
} catch (const std::regex_error& error) {
  throw Error(
      "--lora_target_modules: {} is not a regular expression that strain reads: {}. Give a list of names.",
      in_quotes(target), error.what());
}

}  // namespace

bool is_within(const Names& names, std::string_view path) {
  for (;; path = path.substr(0, path.rfind('.'))) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return names_module(name, path); }))
      return true;
    if (path.find('.') == std::string_view::npos) return false;
  }
}

bool is_all_linear(const Names& targets) {
  return targets.size() == 1 && ascii_lower_case(targets.front()) == "all-linear";
}

// This is TRL's rule: a single target is a pattern unless it could be a module's path.
bool is_pattern(const Names& targets) {
  const auto in_path = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
  };
  return targets.size() == 1 && !is_all_linear(targets) && !std::ranges::all_of(targets.front(), in_path);
}

Names short_names(const std::set<std::string>& paths) {
  std::set<std::string> names;
  for (const std::string& path : paths) names.insert(path.substr(path.rfind('.') + 1));
  return {names.begin(), names.end()};
}

Modules::Modules(std::span<const UnitSpec> units, bool has_language_head) : parameters_(units) {
  for (const UnitSpec& unit : units) {
    for (const ParamSpec& param : unit.params) {
      if (param.constant) continue;
      for (const TensorSpec& tensor : param.tensors) {
        tensors_.insert(tensor.name);
        if (unit.is_linear(param)) linear_.insert(module_of(tensor.name));
        if (!has_language_head) continue;
        for (const std::string& name : tied_names(tensor)) tensors_.insert(name);
      }
    }
  }
  for (const std::string& name : tensors_) all_.insert(module_of(name));
  layers_ = linear_;
  for (const auto& [layer, target] : parameters_.former_layers()) layers_.insert(layer);
}

std::set<std::string> Modules::select_layers(const Names& targets, const Names& saved) const {
  if (is_all_linear(targets)) return layers_;
  const char* of_experts =
      parameters_.empty() ? "" : " The experts' and the routers' matrices go to --lora_target_parameters.";
  std::set<std::string> chosen, paths = all_;
  paths.insert(layers_.begin(), layers_.end());
  for (const std::string& target : targets) {
    const auto matches = matcher_for(target, is_pattern(targets));
    if (std::ranges::none_of(paths, matches)) {
      throw Error(
          "--lora_target_modules: the model has no linear layer {}. Choose from {}, or give all-linear "
          "alone.{}",
          in_quotes(target), fmt::join(short_names(layers_), ", "), of_experts);
    }
    for (const std::string& path : paths) {
      if (!matches(path)) continue;
      if (layers_.contains(path)) {
        chosen.insert(path);
      } else if (!is_within(saved, path)) {
        throw Error(
            "--lora_target_modules: {} selects \"{}\", and strain adapts only linear layers other than the "
            "head. To train that module, give it to --lora_modules_to_save.{}",
            in_quotes(target), path, of_experts);
      }
    }
  }
  return chosen;
}

Selection Modules::select(const Names& targets, const Names& parameters, const Names& saved) const {
  const auto is_saved = [&](const std::string& target) {
    return is_within(saved, names_module("experts", module_of(target)) ? module_of(target) : target);
  };
  Selection chosen;
  std::set<std::string> former;
  for (const std::string& layer : select_layers(targets, saved)) {
    if (!is_saved(layer)) (linear_.contains(layer) ? chosen.linear : former).insert(layer);
  }
  chosen.parameters = parameters_.holding(former);
  chosen.has_former_layers = !former.empty();
  chosen.has_gate_and_up = std::ranges::any_of(
      chosen.parameters, [](const std::string& target) { return target.ends_with(kExpertsGateUp); });
  for (const std::string& name : parameters) chosen.parameters.merge(parameters_.named(name));
  std::erase_if(chosen.parameters, is_saved);
  if (chosen.linear.empty() && chosen.parameters.empty())
    throw Error(
        "--lora_modules_to_save takes in every target, so there is nothing to adapt. Shorten the list.");
  return chosen;
}

void Modules::require_saved(const Names& saved) const {
  for (const std::string& name : saved) {
    if (!tensors_within({name}).empty()) continue;
    throw Error("--lora_modules_to_save: the model has no module {} with weights. It has {}.",
                in_quotes(name), fmt::join(short_names(all_), ", "));
  }
}

std::set<std::string> Modules::tensors_within(const Names& names) const {
  std::set<std::string> found = tensors_;
  std::erase_if(found, [&](const std::string& tensor) { return !is_within(names, module_of(tensor)); });
  return found;
}

}  // namespace strain
