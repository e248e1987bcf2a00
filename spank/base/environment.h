#pragma once

#include <map>
#include <string>

#include "spank/base/text.h"

namespace strain::spank {

// A task's environment variables.
class Environment {
 public:
  using Variables = std::map<std::string, std::string>;

  explicit Environment(Variables variables = {}) : variables_(std::move(variables)) {}
  explicit Environment(const char* const* entries);

  const Variables& variables() const { return variables_; }

  // Returns "" if the variable is not set.
  std::string get(const std::string& name) const;

  // Returns a number that Slurm sets for every task. Throws Refusal if the variable does not hold one.
  int number(const std::string& name) const;

  // An empty value unsets the variable.
  void set(const std::string& name, const std::string& value);

  // Sets a variable unless the user has set it, and records in STRAIN_DEFAULTS that the value is our default.
  void set_default(const std::string& name, const std::string& value);

  // Unsets the defaults that an outer step set and nobody has changed since, so that they are not mistaken
  // for the user's choice.
  void drop_inherited_defaults();

 private:
  Variables variables_;
};

}  // namespace strain::spank
