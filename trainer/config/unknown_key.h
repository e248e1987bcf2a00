#pragma once

#include <set>
#include <string>

namespace strain::config {

// Returns a sentence of advice on an unknown key of a DeepSpeed configuration. `section` is empty at the top
// level, and otherwise ends with a dot. `known` holds the dotted paths of all known keys and sections.
std::string advice_on_unknown_key(const std::string& section, const std::string& key,
                                  const std::set<std::string>& known);

}  // namespace strain::config
