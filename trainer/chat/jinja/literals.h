// Scans and decodes the string and number literals in a template.
#pragma once

#include <string>
#include <string_view>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// Each returns the length of the literal at the start of `text`, or 0 if there is none.
size_t string_literal_bytes(std::string_view text);
size_t float_literal_bytes(std::string_view text);
size_t integer_literal_bytes(std::string_view text);

// Returns the value of a string literal, given the text between its quotes.
std::string decode_escapes(std::string_view inside);

// Returns the value of an integer literal whose underscores have been removed.
int64_t integer_literal_value(std::string_view spelling);

}  // namespace strain::jinja
