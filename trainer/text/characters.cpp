#include "trainer/text/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace strain::text {
namespace {

bool is_in(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc's own functions order a run of marks in quadratic time.
void append_normal_form(std::string_view text, bool is_composed, bool is_compatible, std::string& result) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
  thread_local std::vector<int32_t> codes;
  codes.clear();
  for_characters(text, [&](char32_t code, std::string_view /*bytes*/) {
    std::array<int32_t, 32> parts;  // the longest decomposition has 18
    const auto count =
        utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  });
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
}

// The bytes that begin a character but do not complete one.
size_t broken_bytes(std::string_view bytes) {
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
  if (code >= 0x80) return is_in(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
  const bool is_letter = (code | 0x20) >= 'a' && (code | 0x20) <= 'z';
  return code > ' ' && code < 0x7F && !is_letter && !is_number(code);
}

bool is_control(char32_t code) {
  return code < 0x80 ? code < ' ' || code == 0x7F : is_in(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

bool is_mark(char32_t code) {
  return code >= 0x300 && is_in(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool is_nonspacing_mark(char32_t code) {
  return code >= 0x300 && is_in(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN);
}

bool is_ideograph(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> kBlocks{{{0x3400, 0x4DBF},
                                                                  {0x4E00, 0x9FFF},
                                                                  {0xF900, 0xFAFF},
                                                                  {0x20000, 0x2A6DF},
                                                                  {0x2A700, 0x2B81F},
                                                                  {0x2B920, 0x2CEAF},
                                                                  {0x2F800, 0x2FA1F}}};
  return code >= kBlocks.front().first && std::ranges::any_of(kBlocks, [&](auto block) {
           return code >= block.first && code <= block.second;
         });
}

std::string lowercase(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for_characters(text, [&](char32_t code, std::string_view /*bytes*/) {
    if (code < 0x80) {
      result += static_cast<char>(code >= 'A' && code <= 'Z' ? code | 0x20 : code);
    } else if (code == U'İ') {
      result += "i\u0307";  // the only character whose lower case is two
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
  // ASCII stays as it is, but for a last letter that may combine with what follows.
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

void replace_all(std::string& text, std::string_view old, std::string_view replacement) {
  std::string result;
  size_t done = 0;
  for (size_t at = 0; !old.empty() && (at = text.find(old, done)) != std::string::npos;
       done = at + old.size()) {
    result.append(text, done, at - done).append(replacement);
  }
  if (done > 0) text = result.append(text, done);
}

std::string repaired_utf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = valid_utf8_bytes(bytes);
    text.append(bytes, 0, valid);
    if (valid == bytes.size()) return text;
    text += "\uFFFD";
    bytes.remove_prefix(valid + broken_bytes(bytes.substr(valid)));
  }
}

}  // namespace strain::text
