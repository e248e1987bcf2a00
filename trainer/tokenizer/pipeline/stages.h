// The stages that surround a tokenizer's model, each built from its entry in tokenizer.json. Encoding runs
// the normalizer, the pre-tokenizer, the model and the post-processor, in that order. The decoder turns
// tokens back into text. All text is valid UTF-8, and every stage is thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/json_view.h"

namespace strain::text {

// Rewrites a text, for example into lower case. The function is empty if there is no normalizer.
using Normalizer = std::function<std::string(std::string_view)>;

struct Piece {
  std::string_view text;
  // Whether the piece starts at the beginning of the whole input. Only the first pre-tokenizer step sees
  // this.
  bool is_first = false;
};

// A pre-tokenizer splits a piece into words and passes them to the sink in order. No word is empty.
using PieceSink = std::function<void(Piece)>;
using PreTokenizer = std::function<void(Piece, const PieceSink&)>;

// The ids of the special tokens that are added before and after a text.
struct PostProcessor {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
};

using Decoder = std::function<std::string(std::vector<std::string> tokens)>;

Normalizer make_normalizer(const JsonView& spec);
PreTokenizer make_pre_tokenizer(const JsonView& spec);
PostProcessor make_post_processor(const JsonView& spec);
Decoder make_decoder(const JsonView& spec);

// Implements transformers' clean_up_tokenization_spaces, which turns "it 's ." into "it's."
void clean_up_spaces(std::string& text);

}  // namespace strain::text
