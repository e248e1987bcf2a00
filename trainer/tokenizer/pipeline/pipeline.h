#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/models/model.h"
#include "trainer/tokenizer/pipeline/added_tokens.h"
#include "trainer/tokenizer/pipeline/stages.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::text {

// Builds the stages of one tokenizer.json and runs text through them.
class Pipeline {
 public:
  explicit Pipeline(const JsonView& spec);

  // Appends the ids of `text`. It may stop early once `ids` holds more than `max_ids` entries.
  void encode(std::string_view text, size_t max_ids, std::vector<int32_t>& ids) const;

  // Implements the overload of Tokenizer::encode_without_special_tokens() that reports token boundaries.
  std::vector<int32_t> encode(std::string_view text, std::span<const size_t> offsets,
                              std::vector<TokenBoundary>& boundaries) const;

  // Returns null if `id` does not belong to an added token.
  const AddedToken* added_token(int32_t id) const;
  std::string_view token(int32_t id) const;
  std::optional<int32_t> id_of(std::string_view token) const;
  int64_t size() const { return std::ssize(added_index_); }

  const std::unique_ptr<const Model> model;
  const Normalizer normalize;
  const PreTokenizer pre_tokenize;
  const PostProcessor post_processor;
  const Decoder decode;
  const std::vector<AddedToken> added;

 private:
  // A position next to an added token. Encoding can restart here, because the tokens after it do not depend
  // on the text before it.
  struct RestartPoint {
    size_t byte = 0;
    size_t tokens = 0;
  };

  void run(Piece input, size_t max_ids, std::vector<int32_t>& ids,
           std::vector<RestartPoint>* restart_points) const;
  TokenBoundary align(std::span<const int32_t> prefix, std::span<const int32_t> whole) const;

  AddedTokenFinder in_raw_text_;
  AddedTokenFinder in_normalized_text_;
  std::vector<int32_t> added_index_;  // maps an id to its index in `added`, or to -1
};

}  // namespace strain::text
