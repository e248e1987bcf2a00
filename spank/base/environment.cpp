#include "spank/base/environment.h"

#include <cstdint>

namespace strain::spank {
namespace {

constexpr const char* kDefaultsVariable = "STRAIN_DEFAULTS";

// Returns the name and an FNV-1a hash of the value. The value is hashed because it may contain any character,
// including the list's separators.
std::string fingerprint(const std::string& name, const std::string& value) {
  uint32_t hash = 2166136261;
  for (const unsigned char c : value) hash = (hash ^ c) * 16777619;
  return name + ":" + std::to_string(hash);
}

}  // namespace

Environment::Environment(const char* const* entries) {
  for (; entries != nullptr && *entries != nullptr; ++entries) {
    const std::string_view entry = *entries;
    const size_t equals = entry.find('=');
    if (equals != std::string_view::npos)
      variables_.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
}

std::string Environment::get(const std::string& name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? "" : found->second;
}

int Environment::number(const std::string& name) const {
  const auto value = to_number(get(name));
  if (!value) throw Refusal(name + " is " + quote(get(name)) + ", so this is not a task that srun started");
  return *value;
}

void Environment::set(const std::string& name, const std::string& value) {
  if (value.empty()) {
    variables_.erase(name);
  } else {
    variables_[name] = value;
  }
}

void Environment::set_default(const std::string& name, const std::string& value) {
  if (value.empty() || !get(name).empty()) return;
  set(name, value);
  std::string& noted = variables_[kDefaultsVariable];
  noted += (noted.empty() ? "" : ",") + fingerprint(name, value);
}

void Environment::drop_inherited_defaults() {
  for (const auto& note : split(get(kDefaultsVariable), ",")) {
    const std::string name = note.substr(0, note.find(':'));
    if (fingerprint(name, get(name)) == note) variables_.erase(name);
  }
  variables_.erase(kDefaultsVariable);
}

}  // namespace strain::spank
