// Unicode's properties and normal forms, as `tokenizers` knows them. All text is valid UTF-8.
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
bool is_punctuation(char32_t code);  // with all of ASCII's symbols
bool is_control(char32_t code);      // or a format or private character
bool is_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);
bool is_ideograph(char32_t code);  // what BERT takes for Chinese

// Character by character, with no regard to context.
std::string lowercase(std::string_view text);

// NFD, NFC, NFKD or NFKC.
std::string normal_form(std::string_view text, bool is_composed, bool is_compatible);

// As string_view::find, which can take the product of the two lengths where this takes their sum.
size_t find_in(std::string_view text, std::string_view wanted, size_t from = 0);

void replace_all(std::string& text, std::string_view old, std::string_view replacement);

// For text from outside, before anything above is given it.
void require_utf8(std::string_view text);

// Each stretch of bytes that is not UTF-8 becomes U+FFFD.
std::string repaired_utf8(std::string_view bytes);

}  // namespace strain::text
