// A model's modules as PEFT sees them, and PEFT's rules for choosing among them by name.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "trainer/models/spec.h"
#include "trainer/pretrained/parameter_targets.h"

namespace strain {

using Names = std::vector<std::string>;

// Returns whether the module at `path` is one of `names`, or is inside one.
bool is_within(const Names& names, std::string_view path);

// Returns whether a list of targets is "all-linear", or else one regular expression.
bool is_all_linear(const Names& targets);
bool is_pattern(const Names& targets);

// Returns the last part of each path, once each and in order.
Names short_names(const std::set<std::string>& paths);

// What the two lists of targets select, as target_of() calls it.
struct Selection {
  std::set<std::string> linear, parameters;
  bool has_former_layers = false;  // --lora_target_modules has selected some of the parameters
  bool has_gate_and_up = false;    // those include a gate_up_proj, by the names of its two halves
};

class Modules {
 public:
  // Without a language-model head, the names under which a head shares a tensor do not count.
  Modules(std::span<const UnitSpec> units, bool has_language_head);

  // Applies --lora_target_modules and --lora_target_parameters, and leaves out all that is within `saved`.
  // Throws if a target selects nothing, or something that cannot be adapted.
  Selection select(const Names& targets, const Names& parameters, const Names& saved) const;

  // Throws unless each name of --lora_modules_to_save is a module.
  void require_saved(const Names& saved) const;

  // Returns the names of the tensors within these modules.
  std::set<std::string> tensors_within(const Names& names) const;

  const std::set<std::string>& linear() const { return linear_; }
  const ParameterTargets& parameters() const { return parameters_; }

 private:
  // Returns the linear layers, present or former, that --lora_target_modules selects.
  std::set<std::string> select_layers(const Names& targets, const Names& saved) const;

  std::set<std::string> tensors_, all_, linear_;
  std::set<std::string> layers_;  // the linear and the former layers
  ParameterTargets parameters_;
};

}  // namespace strain
