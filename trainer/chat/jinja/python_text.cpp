#include "trainer/chat/jinja/python_text.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/tokenizer/characters.h"

namespace strain::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

bool ends_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

// Returns the string with its characters in reverse order.
Value reversed_string(const Value& string) {
  if (string.is(Type::kNone)) return string;
  Budget::charge_characters(string.text().size());
  CountedString result(string.text().size(), ' ');
  size_t end = result.size();
  text::for_characters(string.text(), [&](char32_t /*code*/, std::string_view bytes) {
    bytes.copy(&result[end -= bytes.size()], bytes.size());
  });
  return result;
}

Items split_at_spaces(Value rest, int64_t limit) {
  Budget::charge_characters(rest.text().size());
  Items words;
  while (!(rest = strip(rest, nullptr, Side::kLeft)).text().empty()) {
    const std::string_view text = rest.text();
    size_t end = std::ssize(words) == limit ? text.size() : 0;
    while (end < text.size()) {
      const Character next = first_character(text.substr(end));
      if (is_python_space(next.code)) break;
      end += next.bytes;
    }
    words.push_back(rest.part(0, end));
    rest = rest.part(end);
  }
  return words;
}

}  // namespace

bool is_python_space(char32_t code) { return is_space(code) || (code >= 0x1C && code <= 0x1F); }

int64_t count_characters(std::string_view text) {
  Budget::charge_copy(2 * text.size());
  return std::ranges::count_if(text, starts_character);
}

size_t offset_of_character(std::string_view text, int64_t index) {
  size_t offset = 0;
  while (offset < text.size() && (!starts_character(text[offset]) || index-- > 0)) ++offset;
  Budget::charge_copy(2 * offset);
  return offset;
}

size_t find_text(std::string_view text, std::string_view wanted, size_t from) {
  const size_t found = text::find_in(text, wanted, from);
  Budget::charge_copy(4 * (std::min(found, text.size()) - from) + wanted.size());
  return found;
}

size_t find_last_text(std::string_view text, std::string_view wanted) {
  const CountedString backward(text.rbegin(), text.rend()), wanted_backward(wanted.rbegin(), wanted.rend());
  const size_t found = find_text(backward, wanted_backward);
  return found == kNotFound ? kNotFound : text.size() - found - wanted.size();
}

Value strip(const Value& string, const Value& characters, Side side) {
  const bool strips_spaces = characters.is(Type::kNone);
  CountedVector<bool> is_listed;  // indexed by code point
  if (!strips_spaces) {
    Budget::charge_characters(characters.text().size());
    text::for_characters(characters.text(), [&](char32_t code, std::string_view /*bytes*/) {
      if (code >= is_listed.size()) is_listed.resize(code + 1);
      is_listed[code] = true;
    });
  }
  const auto is_stripped = [&](char32_t code) {
    Budget::charge_characters(1);
    return strips_spaces ? is_python_space(code) : code < is_listed.size() && is_listed[code];
  };
  std::string_view rest = string.text();
  while (side != Side::kRight && !rest.empty()) {
    const Character first = first_character(rest);
    if (!is_stripped(first.code)) break;
    rest.remove_prefix(first.bytes);
  }
  while (side != Side::kLeft && !rest.empty()) {
    const Character last = last_character(rest);
    if (!is_stripped(last.code)) break;
    rest.remove_suffix(last.bytes);
  }
  return string.part(rest.data() - string.text().data(), rest.size());
}

Items split(const Value& string, const Value& separator, int64_t limit) {
  if (separator.is(Type::kNone)) return split_at_spaces(string, limit);
  if (separator.text().empty()) throw Error("cannot split at an empty separator");
  Items pieces;
  size_t start = 0;
  while (std::ssize(pieces) != limit) {
    const size_t end = find_text(string.text(), separator.text(), start);
    if (end == kNotFound) break;
    pieces.push_back(string.part(start, end - start));
    start = end + separator.text().size();
  }
  pieces.push_back(string.part(start));
  return pieces;
}

Items split_from_right(const Value& string, const Value& separator, int64_t limit) {
  const Value backward = reversed_string(string);
  Items pieces = split(backward, reversed_string(separator), limit);
  for (Value& piece : pieces) {
    const size_t after = piece.text().data() - backward.text().data(), size = piece.text().size();
    piece = string.part(string.text().size() - after - size, size);
  }
  std::ranges::reverse(pieces);
  return pieces;
}

Items split_lines(const Value& string, bool keeps_ends) {
  const std::string_view text = string.text();
  Budget::charge_characters(text.size());
  Items lines;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const Character next = first_character(text.substr(at));
    const size_t end = at;
    at += text.substr(at).starts_with("\r\n") ? 2 : next.bytes;
    if (!ends_line(next.code)) continue;
    lines.push_back(string.part(start, (keeps_ends ? at : end) - start));
    start = at;
  }
  if (start < text.size()) lines.push_back(string.part(start));
  return lines;
}

Value replace(const Value& string, std::string_view old, std::string_view replacement, int64_t limit) {
  const std::string_view text = string.text();
  CountedString result;
  size_t done = 0;
  int64_t count = 0;
  for (size_t from = 0; count != limit; ++count) {
    Budget::charge_steps(1);
    const size_t at = find_text(text, old, from);
    if (at == kNotFound) break;
    result.append(text.substr(done, at - done)).append(replacement);
    from = done = at + old.size();
    // An empty string is found before each character, and once at the end.
    if (old.empty() && at == text.size()) limit = count + 1;
    if (old.empty() && at < text.size()) from += first_character(text.substr(at)).bytes;
  }
  if (count == 0) return string;
  result += text.substr(done);
  return result;
}

CountedString repeat(std::string_view text, int64_t count) {
  CountedString result;
  if (text.empty() || count <= 0) return result;
  size_t bytes = 0;
  if (__builtin_mul_overflow(text.size(), count, &bytes)) bytes = SIZE_MAX;
  result.reserve(std::min(bytes, result.max_size()));
  Budget::charge_characters(count);
  while (count-- > 0) result += text;
  return result;
}

CountedString pad(std::string_view text, int64_t width, char alignment, std::string_view fill) {
  const int64_t length = count_characters(text), margin = std::max(width, length) - length;
  const int64_t left = alignment == '<' ? 0 : alignment == '>' ? margin : margin / 2;
  return repeat(fill, left).append(text).append(repeat(fill, margin - left));
}

CountedString center(std::string_view text, int64_t width, std::string_view fill) {
  const int64_t length = count_characters(text), margin = std::max(width, length) - length;
  return pad(repeat(fill, margin / 2 + (margin & width & 1)).append(text), width, '<', fill);
}

}  // namespace strain::jinja
