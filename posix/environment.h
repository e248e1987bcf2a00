#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace strain {

// Returns the value of an environment variable. The result is empty if the variable is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Returns the first value that is not empty, for a setting that has several names.
inline std::string environment_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = environment_variable(name); !value.empty()) return value;
  }
  return "";
}

}  // namespace strain
