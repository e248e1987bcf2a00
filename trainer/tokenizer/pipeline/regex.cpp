#include "trainer/tokenizer/pipeline/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>

#include "runtime/error.h"
#include "trainer/tokenizer/characters.h"

namespace strain::text {
namespace {

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

// Translates an Oniguruma pattern for PCRE2, whose \s also matches U+180E and whose \w does not match
// combining marks. Throws for syntax that has no simple equivalent.
std::string in_pcre2_syntax(const JsonView& spec) {
  const std::string& pattern = spec.text();
  std::string result;
  bool is_in_class = false;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '\\' || at + 1 == pattern.size()) {
      const bool is_set_operation = pattern[at] == '[' || pattern.compare(at, 2, "&&") == 0;
      if (is_in_class && is_set_operation) spec.refuse_unsupported("the regular expression", pattern);
      if (pattern[at] == '[' || pattern[at] == ']') is_in_class = pattern[at] == '[';
      result += pattern[at];
      continue;
    }
    const char letter = pattern[++at];
    const bool is_negated = letter == 'S' || letter == 'W';
    std::string members;
    if (letter == 's' || letter == 'S') members = R"(\t-\r\x{85}\p{Z})";
    if (letter == 'w' || letter == 'W') {
      members = std::string(R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}Ⓐ-ⓩ🄰-🅉🅐-🅩🅰-🆉)") + (is_in_class ? "" : "²³¹¼-¾");
    }
    if (std::string_view(is_in_class ? "hHW" : "hHbB").find(letter) != std::string_view::npos) {
      spec.refuse_unsupported("the regular expression", pattern);
    }
    if (members.empty() || (is_in_class && is_negated)) {
      result += {'\\', letter};
    } else {
      result += is_in_class ? members : (is_negated ? "[^" : "[") + members + ']';
    }
  }
  return result;
}

// The per-thread memory that PCRE2 needs to match any pattern.
struct Scratch {
  static constexpr size_t kMaxStackBytes = 64 << 20;
  // This limits the memory for backtracking without the JIT. PCRE2's default is 20 GB.
  static constexpr uint32_t kMaxHeapKibibytes = 256 << 10;

  Scratch() {
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    pcre2_set_heap_limit(context.get(), kMaxHeapKibibytes);
  }

  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
  std::unique_ptr<pcre2_jit_stack, decltype(&pcre2_jit_stack_free)> stack{
      pcre2_jit_stack_create(32 << 10, kMaxStackBytes, nullptr), pcre2_jit_stack_free};
};

}  // namespace

Regex::Regex(const JsonView& pattern) {
  const bool is_literal = pattern["Regex"].is_null();
  pattern_ = pattern[is_literal ? "String" : "Regex"].text();
  if (is_literal) return;
  const std::string translated = in_pcre2_syntax(pattern["Regex"]);
  int error = 0;
  PCRE2_SIZE offset = 0;
  // In Oniguruma, character classes follow Unicode, and ^ and $ match on every line.
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  pcre2_code* code = pcre2_compile(units(translated), translated.size(), kOptions, &error, &offset, nullptr);
  if (code == nullptr) pattern.refuse_unsupported("the regular expression", pattern_);
  code_.reset(code, pcre2_code_free);
  // If JIT compilation fails, PCRE2's interpreter is used.
  is_jitted_ = pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) == 0;
}

bool Regex::find(std::string_view text, size_t from, Match& match) const {
  if (!code_) {
    match.start = find_in(text, pattern_, from);
    match.end = match.start + pattern_.size();
    return match.start != std::string_view::npos;
  }
  thread_local const Scratch scratch;
  // This limit allows backtracking over the whole text several times, but prevents a hang.
  pcre2_set_match_limit(scratch.context.get(), std::min<size_t>(10'000'000 + 16 * text.size(), UINT32_MAX));
  const int status = (is_jitted_ ? pcre2_jit_match : pcre2_match)(
      static_cast<const pcre2_code*>(code_.get()), units(text), text.size(), from, PCRE2_NO_UTF_CHECK,
      scratch.data.get(), scratch.context.get());
  if (status == PCRE2_ERROR_NOMATCH) return false;
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(scratch.data.get());
  if (status < 0 || bounds[0] < from || bounds[1] < bounds[0]) {
    throw Error(
        "the tokenizer's regular expression {} needs too much time or memory for the text {}. Shorten or "
        "remove that text.",
        in_quotes(pattern_), in_quotes(text.substr(from)));
  }
  match = {bounds[0], bounds[1]};
  return true;
}

std::string Regex::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  result.reserve(text.size());
  scan(text, [&](std::string_view part, bool is_match) { result += is_match ? replacement : part; });
  return result;
}

}  // namespace strain::text
