#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace strain {

struct Character {
  char32_t code = 0;
  size_t bytes = 0;  // its length in bytes, or 0 if the text is not valid UTF-8 there
};

// These return the first and the last character of a text, which must not be empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

void append_character(char32_t code, std::string& text);

// Returns the length of the longest prefix that is valid UTF-8.
size_t valid_utf8_bytes(std::string_view text);

// Returns the length of the first extended grapheme cluster, which is what a reader sees as one character.
size_t first_grapheme_bytes(std::string_view text);

char32_t lower_case(char32_t code);

// Changes only ASCII letters, which suits keywords and the names of hosts and headers.
std::string ascii_lower_case(std::string_view text);

// Returns whether the character has Unicode's White_Space property.
bool is_space(char32_t code);

// Returns whether \w matches the character in a Unicode regular expression.
bool is_word_character(char32_t code);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);
std::string_view trimmed(std::string_view text);

// Prepares a user's text for a message: it puts it in quotes, escapes it to one line, and cuts it after 100
// bytes.
std::string in_quotes(std::string_view text);

// Returns the same without the quotes, for a flag, a key or a number that a message shows bare.
std::string excerpt(std::string_view text);

}  // namespace strain
