#pragma once

#include <map>
#include <string>

#include "spank/base/text.h"

namespace strain::spank {

// A task's variables.
class Environment {
 public:
  using Variables = std::map<std::string, std::string>;

  explicit Environment(Variables variables = {}) : variables_(std::move(variables)) {}
  explicit Environment(const char* const* entries);

  const Variables& variables() const { return variables_; }

  // "" for one that is not set.
  std::string get(const std::string& name) const;

  // For one that Slurm must have set. Throws Refusal.
  int number(const std::string& name) const;

  // An empty value unsets.
  void set(const std::string& name, const std::string& value);

  // Sets a variable unless the user has, and notes in STRAIN_DEFAULTS that the value is ours.
  void set_default(const std::string& name, const std::string& value);

  // Unsets what an outer step suggested and nobody has changed since, lest it pass for the user's choice.
  void drop_inherited_defaults();

 private:
  Variables variables_;
};

}  // namespace strain::spank
