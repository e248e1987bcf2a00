#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace strain {

struct Character {
  char32_t code = 0;
  size_t bytes = 0;  // 0 where the text is not UTF-8
};

// The first or last character of a text that is not empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

void append_character(char32_t code, std::string& text);

// The length of the longest prefix that is whole UTF-8 characters.
size_t valid_utf8_bytes(std::string_view text);

// The length of the first extended grapheme cluster: what a reader takes for one character.
size_t first_grapheme_bytes(std::string_view text);

char32_t lower_case(char32_t code);

// Of ASCII letters only, as in keywords and the names of hosts and headers.
std::string ascii_lower_case(std::string_view text);

// Unicode's White_Space property.
bool is_space(char32_t code);

// What \w matches in a Unicode regular expression.
bool is_word_character(char32_t code);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);
std::string_view trimmed(std::string_view text);

// Text from a file, made fit for a message: in quotes, on one line, and cut short.
std::string in_quotes(std::string_view text);

// Returns the same without the quotes, for a flag, a key or a number that a message shows bare.
std::string excerpt(std::string_view text);

}  // namespace strain
