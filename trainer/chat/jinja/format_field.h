#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// The format of one value, parsed from either a "%" specifier or a replacement field in braces.
struct FieldFormat {
  std::string_view fill = " ";
  char alignment = 0;  // '<', '>', '^', '=' to pad after the sign, or 0 for the type's default
  char sign = 0;       // '+' or ' ' to write before a non-negative number, or 0
  char grouping = 0;   // ',' or '_' between thousands
  int64_t width = 0;
  std::optional<int64_t> precision;
  char type = 0;  // such as 's', 'd' or 'f'
};

// Returns the formatted text of `value`, which must be a string or a number.
CountedString format_field(const Value& value, const FieldFormat& format);

// If the first character is one of `choices`, removes and returns it. Otherwise returns 0.
char take_one_of(std::string_view& rest, std::string_view choices);

// Removes the leading digits and returns their value, or nullopt if there are none.
std::optional<int64_t> take_number(std::string_view& rest);

}  // namespace strain::jinja
