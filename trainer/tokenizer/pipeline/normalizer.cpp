#include "trainer/tokenizer/characters.h"
#include "trainer/tokenizer/pipeline/character_map.h"
#include "trainer/tokenizer/pipeline/regex.h"
#include "trainer/tokenizer/pipeline/stages.h"
#include "trainer/tokenizer/pipeline/step_limits.h"

namespace strain::text {
namespace {

std::string without(bool (*is_unwanted)(char32_t), std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for_characters(text, [&](char32_t code, std::string_view bytes) {
    if (!is_unwanted(code)) result += bytes;
  });
  return result;
}

class BertNormalizer {
 public:
  explicit BertNormalizer(const JsonView& spec)
      : cleans_(spec["clean_text"].flag(true)),
        spaces_ideographs_(spec["handle_chinese_chars"].flag(true)),
        lowers_(spec["lowercase"].flag(true)),
        strips_accents_(spec["strip_accents"].flag(lowers_)) {}

  std::string operator()(std::string_view input) const {
    std::string text;
    text.reserve(input.size());
    for_characters(input, [&](char32_t code, std::string_view bytes) {
      if (code >= ' ' && code < 0x7F) {
        text += bytes.front();
        return;
      }
      const bool is_line_space = code == '\t' || code == '\n' || code == '\r';
      if (cleans_ && !is_line_space && (is_control(code) || code == 0xFFFD)) return;
      if (spaces_ideographs_ && is_ideograph(code)) {
        text.append(" ").append(bytes).append(" ");
      } else {
        text += cleans_ && is_space(code) ? " " : bytes;
      }
    });
    if (strips_accents_) text = without(is_nonspacing_mark, normal_form(text, false, false));
    return lowers_ ? lowercase(text) : text;
  }

 private:
  bool cleans_;
  bool spaces_ideographs_;
  bool lowers_;
  bool strips_accents_;
};

Normalizer make_normalizer_step(const JsonView& spec) {
  const std::string& type = spec["type"].text();
  if (type == "BertNormalizer") return BertNormalizer(spec);
  if (type == "Precompiled") return CharacterMap(spec["precompiled_charsmap"]);
  if (type == "Lowercase") return lowercase;
  if (type == "StripAccents") return [](std::string_view text) { return without(is_mark, text); };
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    return [is_composed = type.back() == 'C', is_compatible = type[2] == 'K'](std::string_view text) {
      return normal_form(text, is_composed, is_compatible);
    };
  }
  if (type == "Replace") {
    return [pattern = Regex(spec["pattern"]), content = inserted_text(spec["content"])](
               std::string_view text) { return pattern.replace(text, content); };
  }
  if (type == "Prepend") {
    return [start = inserted_text(spec["prepend"])](std::string_view text) {
      return text.empty() ? std::string() : std::string(start).append(text);
    };
  }
  if (type != "Strip") spec.refuse_unsupported("the normalizer", type);
  // Stripping on the left is not supported, because it would move the start of the input, and Metaspace's
  // "first" scheme depends on that position.
  if (spec["strip_left"].flag(false)) spec.refuse_unsupported("the setting", "strip_left");
  return [strips = spec["strip_right"].flag(false)](std::string_view text) {
    return std::string(strips ? without_trailing_space(text) : text);
  };
}

}  // namespace

Normalizer make_normalizer(const JsonView& spec) {
  std::vector<Normalizer> steps;
  for (const JsonView& step : steps_of(spec, "normalizers")) steps.push_back(make_normalizer_step(step));
  if (steps.empty()) return {};
  return [steps = std::move(steps), limit = GrowthLimit(spec, "normalizer")](std::string_view input) {
    std::string text;
    for (const Normalizer& step : steps) {
      text = step(&step == steps.data() ? input : std::string_view(text));
      limit.check(input.size(), text.size());
    }
    return text;
  };
}

}  // namespace strain::text
