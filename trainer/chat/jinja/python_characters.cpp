#include "trainer/chat/jinja/python_characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <string>

#include "trainer/tokenizer/characters.h"

namespace strain::jinja {
namespace {

// Unicode's Other_Lowercase and Other_Uppercase properties, which utf8proc lacks. Each pair of characters is
// an inclusive range.
constexpr std::u32string_view kOtherLowercase =
    U"\u00AA\u00AA\u00BA\u00BA\u02B0\u02B8\u02C0\u02C1\u02E0\u02E4\u0345\u0345\u037A\u037A\u1D2C\u1D6A"
    U"\u1D78\u1D78\u1D9B\u1DBF\u2071\u2071\u207F\u207F\u2090\u209C\u2170\u217F\u24D0\u24E9\u2C7C\u2C7D"
    U"\uA69C\uA69D\uA770\uA770\uA7F8\uA7F9\uAB5C\uAB5F\U00010780\U00010780\U00010783\U000107BA";
constexpr std::u32string_view kOtherUppercase =
    U"\u2160\u216F\u24B6\u24CF\U0001F130\U0001F149\U0001F150\U0001F169\U0001F170\U0001F189";
constexpr std::u32string_view kPunctuationInWords =
    U"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A";

bool is_in_ranges(char32_t code, std::u32string_view ranges) {
  for (size_t i = 0; i < ranges.size() && code >= ranges[i]; i += 2) {
    if (code <= ranges[i + 1]) return true;
  }
  return false;
}

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }

bool is_lower(char32_t code) {
  return category_of(code) == UTF8PROC_CATEGORY_LL || is_in_ranges(code, kOtherLowercase);
}

bool is_upper(char32_t code) {
  return category_of(code) == UTF8PROC_CATEGORY_LU || is_in_ranges(code, kOtherUppercase);
}

bool is_cased(char32_t code) {
  return is_lower(code) || is_upper(code) || category_of(code) == UTF8PROC_CATEGORY_LT;
}

bool is_case_ignorable(char32_t code) {
  constexpr std::array kCategories{UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME, UTF8PROC_CATEGORY_CF,
                                   UTF8PROC_CATEGORY_LM, UTF8PROC_CATEGORY_SK};
  return std::ranges::count(kCategories, category_of(code)) > 0 ||
         std::ranges::count(kPunctuationInWords, code) > 0;
}

bool is_final_sigma(std::string_view before, std::string_view after) {
  while (!before.empty() && is_case_ignorable(last_character(before).code))
    before.remove_suffix(last_character(before).bytes);
  while (!after.empty() && is_case_ignorable(first_character(after).code))
    after.remove_prefix(first_character(after).bytes);
  return !before.empty() && is_cased(last_character(before).code) &&
         (after.empty() || !is_cased(first_character(after).code));
}

enum class Case { kLower, kUpper, kTitle };

// A character such as ß or ﬁ has no single capital. It becomes the capitals of the letters that it case-folds
// to.
void append_capital(char32_t code, Case wanted, std::string& result) {
  const auto convert = wanted == Case::kUpper ? utf8proc_toupper : utf8proc_totitle;
  const auto letter = static_cast<int32_t>(code);
  std::array<int32_t, 4> folded{};
  const auto count =
      utf8proc_decompose_char(letter, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  const bool has_title = category_of(convert(letter)) == UTF8PROC_CATEGORY_LT;
  if (count <= 1 || is_upper(code) || (wanted == Case::kTitle && has_title)) {
    append_character(convert(letter), result);
    return;
  }
  for (int i = 0; i < count; ++i) {
    const bool is_capital = wanted == Case::kUpper || i == 0 || code == U'ŉ';
    const bool is_iota_subscript = i > 0 && folded[i] == U'ι';
    append_character(is_capital ? convert(folded[i]) : is_iota_subscript ? 0x345 : folded[i], result);
  }
}

// choose(previous, is_first) returns the case for each character. `previous` is 0 for the first character.
template <class Choose>
Value change_case(std::string_view text, Choose choose) {
  Budget::charge_characters(text.size());
  std::string result;
  char32_t previous = 0;
  text::for_characters(text, [&](char32_t code, std::string_view bytes) {
    const size_t at = bytes.data() - text.data();
    if (const Case wanted = choose(previous, at == 0); wanted != Case::kLower) {
      append_capital(code, wanted, result);
    } else if (code == U'Σ' && is_final_sigma(text.substr(0, at), text.substr(at + bytes.size()))) {
      result += "ς";
    } else {
      result += text::lowercase(bytes);
    }
    previous = code;
  });
  return Value::copy(result);
}

bool are_cased_letters_all(std::string_view text, bool (*has_case)(char32_t)) {
  Budget::charge_characters(text.size());
  bool has_any = false, has_other = false;
  text::for_characters(text, [&](char32_t code, std::string_view /*bytes*/) {
    (has_case(code) ? has_any : has_other) |= is_cased(code);
  });
  return has_any && !has_other;
}

}  // namespace

Value to_lower(std::string_view text) {
  return change_case(text, [](char32_t, bool) { return Case::kLower; });
}

Value to_upper(std::string_view text) {
  return change_case(text, [](char32_t, bool) { return Case::kUpper; });
}

Value capitalize(std::string_view text) {
  return change_case(text, [](char32_t, bool is_first) { return is_first ? Case::kTitle : Case::kLower; });
}

Value to_title(std::string_view text) {
  return change_case(
      text, [](char32_t previous, bool) { return is_cased(previous) ? Case::kLower : Case::kTitle; });
}

bool is_all_lower(std::string_view text) { return are_cased_letters_all(text, is_lower); }

bool is_all_upper(std::string_view text) { return are_cased_letters_all(text, is_upper); }

bool is_letter(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_LU && category_of(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_decimal(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_ND; }

// Python counts ² as a digit but not ½, using a Unicode property that utf8proc lacks.
bool is_digit(char32_t code) {
  if (category_of(code) == UTF8PROC_CATEGORY_NO) refuse_unsupported("isdigit of a character such as ² or ½");
  return is_decimal(code);
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || text::is_number(code); }

bool is_printable(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

}  // namespace strain::jinja
