#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/json_view.h"

namespace strain::text {

// The "Precompiled" normalizer. It applies SentencePiece's table of replacements the way `tokenizers` does.
class CharacterMap {
 public:
  explicit CharacterMap(const JsonView& table);

  std::string operator()(std::string_view text) const;

 private:
  std::optional<std::string_view> replacement_of(std::string_view text) const;
  void append_grapheme(std::string_view grapheme, std::string& result) const;

  std::vector<uint32_t> units_;  // a double-array trie in Darts' layout; values index `replacements_`
  std::string replacements_;     // null-terminated strings, one after another
  std::bitset<256> is_plain_;    // the ASCII characters that are never replaced
};

}  // namespace strain::text
