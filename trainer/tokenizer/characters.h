// Unicode character properties and normal forms that match those of `tokenizers`. Text must be valid UTF-8,
// except for require_utf8() and repaired_utf8().
#pragma once

#include <string>
#include <string_view>

#include "trainer/io/unicode.h"

namespace strain::text {

// Calls visit(code, bytes) for each character.
template <class Visit>
void for_characters(std::string_view text, Visit&& visit) {
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text.front());
    const Character next = byte < 0x80 ? Character{byte, 1} : first_character(text);
    visit(next.code, text.substr(0, next.bytes));
    text.remove_prefix(next.bytes);
  }
}

bool is_number(char32_t code);
bool is_punctuation(char32_t code);  // includes all ASCII symbols, such as $ and +
bool is_control(char32_t code);      // includes format and private-use characters
bool is_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);
bool is_ideograph(char32_t code);  // the CJK ranges that BERT treats as Chinese characters

// Converts each character to lower case on its own, ignoring its neighbours.
std::string lowercase(std::string_view text);

// Returns the text in NFD, NFC, NFKD or NFKC. `is_composed` selects C over D, and `is_compatible` adds the K.
std::string normal_form(std::string_view text, bool is_composed, bool is_compatible);

// Works like string_view::find, but in linear time. That function can take time proportional to the product
// of the two lengths.
size_t find_in(std::string_view text, std::string_view wanted, size_t from = 0);

void replace_all(std::string& text, std::string_view old, std::string_view replacement);

// Throws unless the text is valid UTF-8. Call this on user input before passing it to the functions above.
void require_utf8(std::string_view text);

// Returns the text with each invalid byte sequence replaced by U+FFFD.
std::string repaired_utf8(std::string_view bytes);

}  // namespace strain::text
