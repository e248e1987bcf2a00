#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/tokenizer/models/model.h"
#include "trainer/tokenizer/models/trie.h"
#include "trainer/tokenizer/pipeline/stages.h"

namespace strain::text {

// An added token is matched as a whole, before the model sees the text.
struct AddedToken {
  std::string content;
  std::string pattern;  // the text to search for: `content`, normalized if `is_normalized`
  int32_t id;
  bool is_special;
  bool is_normalized;
  bool is_single_word;
  bool strips_left;
  bool strips_right;
};

// Reads the "added_tokens" of tokenizer.json. Those that are not in the model's vocabulary get consecutive
// ids, starting at the model's token count.
std::vector<AddedToken> read_added_tokens(const JsonView& list, const Model& model,
                                          const Normalizer& normalize);

// Finds added tokens in a text. One finder handles the tokens that are matched before normalization, and
// another handles those that are matched after it.
class AddedTokenFinder {
 public:
  AddedTokenFinder(std::vector<AddedToken> tokens, bool in_normalized_text);

  // Scans from left to right, appending each added token's id to `ids` and passing the text between tokens to
  // `sink`.
  void split(Piece piece, std::vector<int32_t>& ids, const PieceSink& sink) const;

 private:
  std::vector<AddedToken> tokens_;
  Trie trie_;
};

}  // namespace strain::text
