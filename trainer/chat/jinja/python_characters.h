// Python's rules for the case and the classes of characters.
#pragma once

#include <string_view>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// Each is the string method of that name.
Value to_lower(std::string_view text);
Value to_upper(std::string_view text);
Value capitalize(std::string_view text);
Value to_title(std::string_view text);
bool is_all_lower(std::string_view text);
bool is_all_upper(std::string_view text);

bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_digit(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_printable(char32_t code);

}  // namespace strain::jinja
