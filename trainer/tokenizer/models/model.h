// The tokenizer models, which turn one word into ids. "Model" is the name that `tokenizers` gives this stage.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/json_view.h"

namespace strain::text {

// strain adds this key to a Unigram model's JSON when the scores must be used exactly as they are. Without
// it, they are rounded the way that `tokenizers` rounds them.
inline constexpr const char* kExactScores = "has_exact_scores";

// A vocabulary whose ids start at 0, and the algorithm that splits a word into its tokens. It is thread-safe.
class Model {
 public:
  virtual ~Model() = default;

  // Appends the ids of `word`, which must be valid UTF-8.
  virtual void encode(std::string_view word, std::vector<int32_t>& ids) const = 0;
  virtual std::optional<int32_t> id_of(std::string_view token) const = 0;
  virtual std::optional<int32_t> unknown_id() const = 0;

  // Returns the tokens, indexed by id. An unused id has an empty string.
  virtual const std::vector<std::string>& tokens() const = 0;

  // Returns the number of tokens, which is less than tokens().size() if some ids are unused.
  virtual size_t token_count() const = 0;
};

// Returns "BPE", "Unigram" or another type. In all these functions, `spec` is the "model" of tokenizer.json.
std::string model_type_of(const JsonView& spec);

// Builds the model of that type. Throws if the type is not supported.
std::unique_ptr<Model> make_model(const JsonView& spec);

// Unigram splits a word into the tokens whose scores have the highest sum.
std::unique_ptr<Model> make_unigram(const JsonView& spec);

// WordPiece repeatedly takes the longest matching token. If none matches, the whole word becomes unknown.
std::unique_ptr<Model> make_word_piece(const JsonView& spec);

// Byte-pair encoding starts from single characters and joins neighbours in the order of its list of merges.
std::unique_ptr<Model> make_bpe(const JsonView& spec);

}  // namespace strain::text
