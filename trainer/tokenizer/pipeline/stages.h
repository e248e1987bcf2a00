// The stages of a tokenizer, each made from its entry in tokenizer.json. All text is valid UTF-8, and every
// stage is thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/json_view.h"

namespace strain::text {

// Empty where the text stays as it is.
using Normalizer = std::function<std::string(std::string_view)>;

struct Piece {
  std::string_view text;
  bool is_first = false;  // it starts where the whole input does; only the first pre-tokenizer is told
};

// Hands a piece's parts, none of them empty, to the sink in order.
using PieceSink = std::function<void(Piece)>;
using PreTokenizer = std::function<void(Piece, const PieceSink&)>;

// The special tokens that go around a text.
struct PostProcessor {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
};

using Decoder = std::function<std::string(std::vector<std::string> tokens)>;

Normalizer make_normalizer(const JsonView& spec);
PreTokenizer make_pre_tokenizer(const JsonView& spec);
PostProcessor make_post_processor(const JsonView& spec);
Decoder make_decoder(const JsonView& spec);

// What transformers does for clean_up_tokenization_spaces: "it 's ." becomes "it's."
void clean_up_spaces(std::string& text);

}  // namespace strain::text
