// The stages of a tokenizer, each made from its entry in tokenizer.json. All text is valid UTF-8, and every
// stage is thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/spec.h"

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

// A vocabulary, with ids from 0, and the rule that spells a word in it.
class Model {
 public:
  virtual ~Model() = default;
  virtual void encode(std::string_view word, std::vector<int32_t>& ids) const = 0;  // appends
  virtual std::optional<int32_t> id_of(std::string_view token) const = 0;
  virtual std::optional<int32_t> unknown_id() const = 0;
  virtual const std::vector<std::string>& tokens() const = 0;  // by id; empty for an id that has none
  virtual size_t token_count() const = 0;
};

// The special tokens that go around a text.
struct PostProcessor {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
};

using Decoder = std::function<std::string(std::vector<std::string> tokens)>;

Normalizer make_normalizer(const Spec& spec);
PreTokenizer make_pre_tokenizer(const Spec& spec);
std::unique_ptr<Model> make_model(const Spec& spec);
PostProcessor make_post_processor(const Spec& spec);
Decoder make_decoder(const Spec& spec);

// What transformers does for clean_up_tokenization_spaces: "it 's ." becomes "it's."
void close_up_spaces(std::string& text);

// Such as "BPE".
std::string model_type_of(const Spec& spec);

}  // namespace strain::text
