#pragma once

#include <string_view>

namespace strain::remote {

constexpr std::string_view kGlobBytes = "*?[";

// Returns whether a relative path matches the pattern, by the rules of `datasets`. *, ? and [...] match
// within one name, and ** matches any number of folders. A hidden name, or a folder such as __pycache__,
// matches only if the pattern spells out its leading dot or underscores.
bool matches_glob(std::string_view pattern, std::string_view path);

}  // namespace strain::remote
