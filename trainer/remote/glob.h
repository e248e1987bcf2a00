#pragma once

#include <string_view>

namespace strain::remote {

constexpr std::string_view kGlobBytes = "*?[";

// Whether a relative path is one that the pattern asks for, as `datasets` reads patterns. * ? and [...] stay
// within a folder's or file's name, and ** stands for any number of names. Hidden names, and folders such as
// __pycache__, count only where the pattern starts them so.
bool matches_glob(std::string_view pattern, std::string_view path);

}  // namespace strain::remote
