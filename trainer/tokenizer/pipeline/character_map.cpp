#include "trainer/tokenizer/pipeline/character_map.h"

#include <cstring>

#include "trainer/io/unicode.h"
#include "trainer/tokenizer/pipeline/step_limits.h"

namespace strain::text {
namespace {

constexpr uint32_t kIsValue = 1U << 31;

uint32_t label_of(uint32_t unit) { return unit & (kIsValue | 0xFF); }
uint32_t offset_of(uint32_t unit) { return (unit >> 10) << ((unit & 0x200) >> 6); }
bool ends_key(uint32_t unit) { return (unit & 0x100) != 0; }

}  // namespace

CharacterMap::CharacterMap(const JsonView& table) {
  const std::string bytes = table.bytes();
  uint32_t trie_bytes = 0;
  if (bytes.size() > sizeof trie_bytes) std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
  if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > bytes.size() - sizeof trie_bytes) {
    table.refuse_damaged("its character map is truncated");
  }
  units_.resize(trie_bytes / 4);
  std::memcpy(units_.data(), &bytes[sizeof trie_bytes], trie_bytes);
  replacements_ = bytes.substr(sizeof trie_bytes + trie_bytes);

  bool is_valid = valid_utf8_bytes(replacements_) == replacements_.size();
  for (const uint32_t unit : units_) {
    if ((unit & kIsValue) == 0) continue;
    const uint32_t start = unit & ~kIsValue;
    is_valid &= start < replacements_.size() && (replacements_[start] & 0xC0) != 0x80 &&
                strnlen(&replacements_[start], kMaxInsertedBytes + 1) <= kMaxInsertedBytes;
  }
  if (!is_valid) table.refuse_damaged("its character map is damaged");
  for (char ascii = ' '; ascii <= '~'; ++ascii) is_plain_[ascii] = !replacement_of({&ascii, 1});
}

// Returns the replacement for the shortest key that `text` starts with. `tokenizers` does the same, within
// one grapheme, whereas SentencePiece takes the longest key at each byte. The two libraries therefore
// disagree when a combining mark follows a character that is itself replaced.
std::optional<std::string_view> CharacterMap::replacement_of(std::string_view text) const {
  const auto unit_at = [&](uint32_t index) { return index < units_.size() ? units_[index] : 0; };
  uint32_t node = offset_of(units_[0]);
  for (const unsigned char byte : text) {
    const uint32_t unit = unit_at(node ^ byte);
    if (byte == 0 || label_of(unit) != byte) break;
    node ^= byte ^ offset_of(unit);
    if (ends_key(unit) && (unit_at(node) & kIsValue) != 0) return &replacements_[unit_at(node) & ~kIsValue];
  }
  return std::nullopt;
}

void CharacterMap::append_grapheme(std::string_view grapheme, std::string& result) const {
  constexpr size_t kMaxWholeBytes = 5;  // `tokenizers` looks up longer graphemes character by character
  if (const auto whole = grapheme.size() <= kMaxWholeBytes ? replacement_of(grapheme) : std::nullopt) {
    result += *whole;
    return;
  }
  while (!grapheme.empty()) {
    const std::string_view character = grapheme.substr(0, first_character(grapheme).bytes);
    result += replacement_of(character).value_or(character);
    grapheme.remove_prefix(character.size());
  }
}

std::string CharacterMap::operator()(std::string_view text) const {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    // An ASCII character followed by another is a whole grapheme, so runs of unchanged ones can be copied.
    size_t plain = 0;
    while (plain + 1 < text.size() && is_plain_[uint8_t(text[plain])] && (text[plain + 1] & 0x80) == 0)
      ++plain;
    result.append(text, 0, plain);
    text.remove_prefix(plain);
    const size_t bytes = first_grapheme_bytes(text);
    append_grapheme(text.substr(0, bytes), result);
    text.remove_prefix(bytes);
  }
  return result;
}

}  // namespace strain::text
