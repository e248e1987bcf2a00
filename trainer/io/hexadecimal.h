#pragma once

#include <cstddef>
#include <string_view>

namespace strain {

// Returns whether `text` is exactly `digits` lower-case hexadecimal digits.
inline bool is_hexadecimal(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace strain
