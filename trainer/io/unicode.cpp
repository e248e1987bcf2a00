#include "trainer/io/unicode.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <array>

namespace strain {

Character first_character(std::string_view text) {
  if (const auto byte = static_cast<unsigned char>(text.front()); byte < 0x80) return {byte, 1};
  utf8proc_int32_t code = 0;
  const auto bytes = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return bytes < 0 ? Character{} : Character{static_cast<char32_t>(code), static_cast<size_t>(bytes)};
}

Character last_character(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  const Character last = first_character(text.substr(start));
  return start + last.bytes == text.size() ? last : Character{};
}

void append_character(char32_t code, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<int32_t>(code), bytes.data()));
}

size_t valid_utf8_bytes(std::string_view text) {
  size_t end = 0;
  while (end < text.size()) {
    const size_t bytes = (text[end] & 0x80) == 0 ? 1 : first_character(text.substr(end)).bytes;
    if (bytes == 0) break;
    end += bytes;
  }
  return end;
}

size_t first_grapheme_bytes(std::string_view text) {
  Character previous = first_character(text);
  size_t end = previous.bytes;
  utf8proc_int32_t state = 0;
  while (end < text.size()) {
    const Character next = first_character(text.substr(end));
    if (utf8proc_grapheme_break_stateful(static_cast<int32_t>(previous.code), static_cast<int32_t>(next.code),
                                         &state)) {
      break;
    }
    previous = next;
    end += next.bytes;
  }
  return end;
}

char32_t lower_case(char32_t code) { return utf8proc_tolower(static_cast<int32_t>(code)); }

bool is_space(char32_t code) {
  if (code <= 0x85) return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

bool is_word_character(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  const bool is_letter_mark_or_digit = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL;
  const bool is_enclosed_letter = (code >= U'Ⓐ' && code <= U'ⓩ') || (code >= U'🄰' && code <= U'🅉') ||
                                  (code >= U'🅐' && code <= U'🅩') || (code >= U'🅰' && code <= U'🆉');
  const bool is_joiner = category == UTF8PROC_CATEGORY_PC || code == 0x200C || code == 0x200D;
  return is_letter_mark_or_digit || is_enclosed_letter || is_joiner;
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_space(first_character(text).code)) {
    text.remove_prefix(first_character(text).bytes);
  }
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_space(last_character(text).code)) text.remove_suffix(last_character(text).bytes);
  return text;
}

std::string_view trimmed(std::string_view text) {
  return without_trailing_space(without_leading_space(text));
}

std::string ascii_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& byte : lower) {
    if (byte >= 'A' && byte <= 'Z') byte = static_cast<char>(byte - 'A' + 'a');
  }
  return lower;
}

std::string in_quotes(std::string_view text) {
  const size_t shown = valid_utf8_bytes(text.substr(0, 100));
  return fmt::format("{:?}{}", text.substr(0, shown), shown < text.size() ? "..." : "");
}

std::string excerpt(std::string_view text) {
  std::string quoted = in_quotes(text);
  return quoted.erase(quoted.rfind('"'), 1).substr(1);
}

}  // namespace strain
