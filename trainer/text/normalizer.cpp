#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "runtime/error.h"
#include "trainer/io/unicode.h"
#include "trainer/text/character_map.h"
#include "trainer/text/components.h"

namespace strain::text {
namespace {

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

class Replace {
 public:
  explicit Replace(const Spec& spec) : content_(spec["content"].text()) {
    const bool is_literal = spec["pattern"]["Regex"].is_null();
    pattern_ = spec["pattern"][is_literal ? "String" : "Regex"].text();
    int error = 0;
    PCRE2_SIZE offset = 0;
    // In Oniguruma, which `tokenizers` uses, classes are Unicode's and ^ and $ match at every line.
    const uint32_t options = PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE);
    code_.reset(pcre2_compile(units(pattern_), pattern_.size(), options, &error, &offset, nullptr),
                pcre2_code_free);
    if (!code_) spec.refuse_unknown("the regular expression", pattern_);
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where it fails, the interpreter serves
  }

  std::string operator()(std::string_view text) const {
    if (text.empty()) return "";
    constexpr uint32_t kOptions = PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_LITERAL |
                                  PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_NO_UTF_CHECK;
    std::string result;
    PCRE2_SIZE length = text.size() + 1;
    const auto substitute = [&] {
      result.resize(length);
      return pcre2_substitute(code_.get(), units(text), text.size(), 0, kOptions, nullptr, nullptr,
                              units(content_), content_.size(), reinterpret_cast<PCRE2_UCHAR*>(result.data()),
                              &length);
    };
    int status = substitute();
    if (status == PCRE2_ERROR_NOMEMORY && length != PCRE2_UNSET)
      status = substitute();  // at the size it asks
    if (status < 0) {
      throw Error("the tokenizer's pattern {} is too costly on the text {}. Simplify it in tokenizer.json.",
                  in_quotes(pattern_), in_quotes(text));
    }
    result.resize(length);
    return result;
  }

 private:
  std::string pattern_;
  std::string content_;
  std::shared_ptr<pcre2_code> code_;
};

}  // namespace

Normalizer make_normalizer(const Spec& spec) {
  if (spec.is_null()) return {};
  const std::string& type = spec["type"].text();
  if (type == "Replace") return Replace(spec);
  if (type == "Precompiled") return CharacterMap(spec["precompiled_charsmap"]);
  if (type == "Strip") {
    // Stripping the left would move the start of the input, which Metaspace may ask for.
    if (spec["strip_left"].flag(false)) spec.refuse_unknown("the setting", "strip_left");
    return [strips = spec["strip_right"].flag(false)](std::string_view text) {
      return std::string(strips ? without_trailing_space(text) : text);
    };
  }
  if (type != "Sequence") spec.refuse_unknown("the normalizer", type);
  std::vector<Normalizer> steps;
  for (const Spec& step : spec["normalizers"].items()) steps.push_back(make_normalizer(step));
  std::erase(steps, nullptr);
  if (steps.empty()) return {};
  return [steps = std::move(steps)](std::string_view input) {
    std::string text(input);
    for (const Normalizer& step : steps) text = step(text);
    return text;
  };
}

}  // namespace strain::text
