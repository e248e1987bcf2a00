// A model's modules as PEFT sees them, and PEFT's rules for choosing among them by name.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "trainer/models/spec.h"

namespace strain {

using Names = std::vector<std::string>;

// Returns whether the module at `path` is one of `names`, or is inside one.
bool is_within(const Names& names, std::string_view path);

// Returns whether a list of targets is "all-linear", or else one regular expression.
bool is_all_linear(const Names& targets);
bool is_pattern(const Names& targets);

// Returns the last part of each path, once each and in order.
Names short_names(const std::set<std::string>& paths);

class Modules {
 public:
  // Without a language-model head, the names under which a head shares a tensor do not count.
  Modules(std::span<const UnitSpec> units, bool has_language_head);

  // Returns the linear modules that --lora_target_modules selects, except those within `saved`. Throws if a
  // target selects nothing, or a module that cannot be adapted.
  std::set<std::string> select(const Names& targets, const Names& saved) const;

  // Throws unless each name of --lora_modules_to_save is a module.
  void require_saved(const Names& saved) const;

  // Returns the names of the tensors within these modules.
  std::set<std::string> tensors_within(const Names& names) const;

  const std::set<std::string>& linear() const { return linear_; }

 private:
  std::set<std::string> tensors_, all_, linear_;
};

}  // namespace strain
