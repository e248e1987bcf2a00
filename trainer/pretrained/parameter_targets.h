// PEFT's rules for adapting matrices that belong to no linear layer: the experts' and the routers'.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "trainer/models/spec.h"

namespace strain {

// All results are targets, as target_of() gives them.
class ParameterTargets {
 public:
  explicit ParameterTargets(std::span<const UnitSpec> units);

  bool empty() const { return names_.empty(); }

  // Returns what a name of --lora_target_parameters selects. Throws if that is nothing.
  std::set<std::string> named(const std::string& name) const;

  // Mixtral's and Qwen3's experts and routers were linear layers in transformers 4, and PEFT still lets
  // --lora_target_modules select them. These are the paths of such layers, without an expert's number, each
  // with the target that holds it.
  const std::map<std::string, std::string>& former_layers() const { return former_layers_; }

  // Returns the targets that hold these former layers. Throws if they are only half of one.
  std::set<std::string> holding(const std::set<std::string>& layers) const;

  // Returns a "target_parameters" that selects exactly these targets.
  std::vector<std::string> names_for(const std::set<std::string>& targets) const;

 private:
  std::map<std::string, std::string> names_;  // each target's tensor
  std::map<std::string, std::string> former_layers_;
};

}  // namespace strain
