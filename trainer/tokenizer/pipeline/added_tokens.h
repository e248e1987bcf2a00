#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/tokenizer/models/model.h"
#include "trainer/tokenizer/models/trie.h"
#include "trainer/tokenizer/pipeline/stages.h"

namespace strain::text {

// A token that is matched as a whole, before the model sees the text.
struct AddedToken {
  std::string content;
  std::string pattern;  // the same, but normalized if it is matched in normalized text
  int32_t id;
  bool is_special;
  bool is_normalized;
  bool is_single_word;
  bool strips_left;
  bool strips_right;
};

// The "added_tokens" of tokenizer.json. Those that the model lacks are numbered on from its count.
std::vector<AddedToken> read_added_tokens(const JsonView& list, const Model& model,
                                          const Normalizer& normalize);

// Finds the added tokens that are matched in raw text, or those that are matched in normalized text.
class AddedTokenFinder {
 public:
  AddedTokenFinder(std::vector<AddedToken> tokens, bool in_normalized_text);

  // From left to right, appends each token's id to `ids` and hands the text between tokens to `sink`.
  void split(Piece piece, std::vector<int32_t>& ids, const PieceSink& sink) const;

 private:
  std::vector<AddedToken> tokens_;
  Trie trie_;
};

}  // namespace strain::text
