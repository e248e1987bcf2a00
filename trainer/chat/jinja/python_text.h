// The operations of Python's strings, on valid UTF-8.
#pragma once

#include <cstdint>
#include <string_view>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// Returns whether Python counts the character as white space, which includes the ASCII separators 0x1C to
// 0x1F.
bool is_python_space(char32_t code);

int64_t count_characters(std::string_view text);

// Returns the byte offset of the character at `index`, or the text's size if the text is shorter.
size_t offset_of_character(std::string_view text, int64_t index);

// Both return a byte offset or npos, and take linear time.
size_t find_text(std::string_view text, std::string_view wanted, size_t from = 0);
size_t find_last_text(std::string_view text, std::string_view wanted);

enum class Side { kLeft, kRight, kBoth };

// Implements str.strip, lstrip and rstrip. `characters` is a string, or none to strip white space.
Value strip(const Value& string, const Value& characters, Side side = Side::kBoth);

// `separator` is a string, or none to split at runs of white space. A negative `limit` means no limit.
Items split(const Value& string, const Value& separator, int64_t limit = -1);
Items split_from_right(const Value& string, const Value& separator, int64_t limit);
Items split_lines(const Value& string, bool keeps_ends = false);

Value replace(const Value& string, std::string_view old, std::string_view replacement, int64_t limit = -1);

CountedString repeat(std::string_view text, int64_t count);

// Pads to `width` characters. `alignment` is '<', '>' or '^', as in a format.
CountedString pad(std::string_view text, int64_t width, char alignment, std::string_view fill = " ");

// Implements str.center, which divides odd padding differently from the alignment '^'.
CountedString center(std::string_view text, int64_t width, std::string_view fill = " ");

}  // namespace strain::jinja
