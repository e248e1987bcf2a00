// Python's rules for changing the case of characters and for classifying them.
#pragma once

#include <string_view>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// These implement str.lower, upper, capitalize, title, islower and isupper.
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
