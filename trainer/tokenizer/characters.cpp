#include "trainer/tokenizer/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "runtime/error.h"

namespace strain::text {
namespace {

constexpr size_t kShortTextBytes = 256;  // glibc's memmem takes linear time only for longer patterns

struct Range {
  char32_t first, last;
};

// clang-format off
// `tokenizers` classifies marks, punctuation and format characters by Unicode 8. The ones in these ranges
// were added later, so they count as ordinary characters.
constexpr Range kUncategorized[]{
    {0x61D, 0x61D}, {0x7FD, 0x7FD}, {0x890, 0x8E2}, {0x9FD, 0x9FE}, {0xA76, 0xA76}, {0xAFA, 0xAFF},
    {0xB55, 0xB55}, {0xC04, 0xC3C}, {0xC77, 0xC77}, {0xC84, 0xC84}, {0xD00, 0xD00}, {0xD3B, 0xD3C},
    {0xD81, 0xD81}, {0xEBA, 0xEBA}, {0xECE, 0xECE}, {0x180F, 0x1886}, {0x1ABF, 0x1ACE}, {0x1B7D, 0x1B7E},
    {0x1DF6, 0x1DFB}, {0x2E43, 0x2E5D}, {0xA82C, 0xA82C}, {0xA8C5, 0xA8C5}, {0xA8FF, 0xA8FF},
    {0xA9BD, 0xA9BD}, {0x10D24, 0x10F89}, {0x11070, 0x11074}, {0x110C2, 0x110CD}, {0x111CF, 0x111CF},
    {0x1123E, 0x11241}, {0x1133B, 0x1133B}, {0x11438, 0x1145E}, {0x11660, 0x1166C}, {0x116B9, 0x116B9},
    {0x1182F, 0x11FFF}, {0x12FF1, 0x13455}, {0x16E97, 0x16F4F}, {0x16FE2, 0x16FE4}, {0x1CF00, 0x1CF46},
    {0x1E000, 0x1E4EF}, {0x1E944, 0x1E95F}};

// `tokenizers` normalizes by Unicode 9, which leaves these characters unchanged. U+11A7 is listed because
// utf8proc 2.8 wrongly drops it.
constexpr Range kUnnormalized[]{
    {0x7FD, 0x7FD}, {0x898, 0x8D3}, {0x9FE, 0x9FE}, {0xC3C, 0xC3C}, {0xD3B, 0xD3C}, {0xEBA, 0xEBA},
    {0x11A7, 0x11A7}, {0x1715, 0x1715}, {0x1ABF, 0x1ACE}, {0x1DF6, 0x1DFA}, {0x32FF, 0x32FF},
    {0xA7F2, 0xA7F4}, {0xA82C, 0xA82C}, {0xAB69, 0xAB69}, {0x10781, 0x107BA}, {0x10D24, 0x10F85},
    {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E}, {0x11839, 0x11A99}, {0x11D42, 0x11F42},
    {0x16FF0, 0x16FF1}, {0x1E030, 0x1E4EF}, {0x1F16C, 0x1F16C}, {0x1FBF0, 0x1FBF9}};

constexpr Range kIdeographs[]{
    {0x3400, 0x4DBF}, {0x4E00, 0x9FFF}, {0xF900, 0xFAFF}, {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F},
    {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
// clang-format on

bool is_in(char32_t code, std::span<const Range> ranges) {
  if (code < ranges.front().first) return false;
  const auto found = std::ranges::lower_bound(ranges, code, {}, &Range::last);
  return found != ranges.end() && code >= found->first;
}

bool is_in(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// Puts the decomposed `codes` in canonical order, composes them if asked, and moves them to `result`. The
// sorting is done here because utf8proc takes quadratic time on a long run of combining marks.
void flush(std::vector<int32_t>& codes, bool is_composed, std::string& result) {
  for (auto end = codes.begin(); end != codes.end();) {
    const auto start = std::find_if(end, codes.end(), combining_class);
    end = std::find_if_not(start, codes.end(), combining_class);
    if (end - start > 1) std::ranges::stable_sort(start, end, {}, combining_class);
  }
  if (is_composed) {
    constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kCompose));
  }
  for (const int32_t code : codes) append_character(code, result);
  codes.clear();
}

void append_normal_form(std::string_view text, bool is_composed, bool is_compatible, std::string& result) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
  thread_local std::vector<int32_t> codes;
  codes.clear();
  for_characters(text, [&](char32_t code, std::string_view bytes) {
    if (is_in(code, kUnnormalized)) {
      flush(codes, is_composed, result);
      result += bytes;
      return;
    }
    std::array<int32_t, 32> parts;  // the longest decomposition has 18 code points
    const auto count =
        utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  });
  flush(codes, is_composed, result);
}

// Returns the length of the invalid sequence at the start of `bytes`, which may be an incomplete character.
size_t incomplete_character_bytes(std::string_view bytes) {
  for (size_t count = std::min<size_t>(3, bytes.size()); count > 1; --count) {
    if (first_character(std::string(bytes.substr(0, count)) + "\x80\x80").bytes > count) return count;
  }
  return 1;
}

}  // namespace

bool is_number(char32_t code) {
  return code < 0x80 ? code >= '0' && code <= '9' : is_in(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_punctuation(char32_t code) {
  if (code == 0x166D || code == 0x111C9) return true;  // both were punctuation in Unicode 8
  if (code >= 0x80)
    return is_in(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) && !is_in(code, kUncategorized);
  const bool is_letter = (code | 0x20) >= 'a' && (code | 0x20) <= 'z';
  return code > ' ' && code < 0x7F && !is_letter && !is_number(code);
}

bool is_control(char32_t code) {
  if (code < 0x80) return code < ' ' || code == 0x7F;
  return is_in(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO) && !is_in(code, kUncategorized);
}

bool is_mark(char32_t code) {
  return code >= 0x300 && is_in(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool is_nonspacing_mark(char32_t code) {
  if (code < 0x300) return false;
  if (code == 0x1734 || code == 0x111C9) return code == 0x1734;  // use their Unicode 8 categories
  return is_in(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN) && !is_in(code, kUncategorized);
}

bool is_ideograph(char32_t code) { return is_in(code, kIdeographs); }

std::string lowercase(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for_characters(text, [&](char32_t code, std::string_view /*bytes*/) {
    if (code < 0x80) {
      result += static_cast<char>(code >= 'A' && code <= 'Z' ? code | 0x20 : code);
    } else if (code == U'İ') {
      result += "i\u0307";  // no other character becomes two in lower case
    } else {
      append_character(utf8proc_tolower(static_cast<int32_t>(code)), result);
    }
  });
  return result;
}

std::string normal_form(std::string_view text, bool is_composed, bool is_compatible) {
  std::string result;
  result.reserve(text.size());
  const auto is_ascii = [](char byte) { return (byte & 0x80) == 0; };
  // Runs of ASCII are copied unchanged, except for the last character, which may combine with the next one.
  while (!text.empty()) {
    const auto* const start = std::ranges::find_if_not(text, is_ascii);
    if (start == text.end()) return result.append(text);
    const size_t plain = std::max<ptrdiff_t>(start - text.begin() - 1, 0);
    const size_t end = std::find_if(start, text.end(), is_ascii) - text.begin();
    result.append(text, 0, plain);
    append_normal_form(text.substr(plain, end - plain), is_composed, is_compatible, result);
    text.remove_prefix(end);
  }
  return result;
}

size_t find_in(std::string_view text, std::string_view wanted, size_t from) {
  if (wanted.size() <= kShortTextBytes || from > text.size()) return text.find(wanted, from);
  const void* found = memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

void replace_all(std::string& text, std::string_view old, std::string_view replacement) {
  std::string result;
  size_t done = 0;
  for (size_t at = 0; !old.empty() && (at = find_in(text, old, done)) != std::string::npos;
       done = at + old.size()) {
    result.append(text, done, at - done).append(replacement);
  }
  if (done > 0) text = result.append(text, done);
}

void require_utf8(std::string_view text) {
  if (const size_t valid = valid_utf8_bytes(text); valid < text.size()) {
    throw Error("the text is not UTF-8 after {}. Convert it to UTF-8.", in_quotes(text.substr(0, valid)));
  }
}

std::string repaired_utf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = valid_utf8_bytes(bytes);
    text.append(bytes, 0, valid);
    if (valid == bytes.size()) return text;
    text += "\uFFFD";
    bytes.remove_prefix(valid + incomplete_character_bytes(bytes.substr(valid)));
  }
}

}  // namespace strain::text
