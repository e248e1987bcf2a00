#include "trainer/tokenizer/pipeline/added_tokens.h"

#include <map>

#include "trainer/io/unicode.h"

namespace strain::text {
namespace {

bool is_whole_word(std::string_view before, std::string_view after) {
  return (before.empty() || !is_word_character(last_character(before).code)) &&
         (after.empty() || !is_word_character(first_character(after).code));
}

}  // namespace

std::vector<AddedToken> read_added_tokens(const JsonView& list, const Model& model,
                                          const Normalizer& normalize) {
  std::vector<AddedToken> tokens;
  std::map<std::string, int32_t> new_ids;
  for (const JsonView& entry : list.items()) {
    const std::string& content = entry["content"].text();
    const auto next_id = static_cast<int32_t>(model.token_count() + new_ids.size());
    const std::optional<int32_t> known_id = model.id_of(content);
    if (!known_id && next_id < std::ssize(model.tokens()) && !model.tokens()[next_id].empty()) {
      list.refuse_damaged("its ids have gaps, so " + in_quotes(content) + " would get another token's id");
    }
    const bool is_special = entry["special"].flag(false);
    const bool is_normalized = entry["normalized"].flag(!is_special);
    tokens.push_back({.content = content,
                      .pattern = is_normalized && normalize ? normalize(content) : content,
                      .id = known_id ? *known_id : new_ids.try_emplace(content, next_id).first->second,
                      .is_special = is_special,
                      .is_normalized = is_normalized,
                      .is_single_word = entry["single_word"].flag(false),
                      .strips_left = entry["lstrip"].flag(false),
                      .strips_right = entry["rstrip"].flag(false)});
  }
  return tokens;
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens, bool in_normalized_text)
    : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [&](const AddedToken& token) { return token.is_normalized != in_normalized_text; });
  std::vector<std::string> contents;
  contents.reserve(tokens_.size());
  for (const AddedToken& token : tokens_) contents.push_back(token.pattern);
  trie_ = Trie(contents);
}

void AddedTokenFinder::split(Piece piece, std::vector<int32_t>& ids, const PieceSink& sink) const {
  const std::string_view text = piece.text;
  size_t done = 0;
  const auto emit = [&](std::string_view between) {
    if (!between.empty()) sink({between, piece.is_first && done == 0});
  };
  for (size_t at = 0; at < text.size() && !tokens_.empty();) {
    const AddedToken* longest = nullptr;
    trie_.for_prefixes(text.substr(at), [&](size_t /*length*/, int32_t index) { longest = &tokens_[index]; });
    const size_t start = at;
    at += longest == nullptr ? 1 : longest->pattern.size();
    if (longest == nullptr) continue;
    if (longest->is_single_word && !is_whole_word(text.substr(0, start), text.substr(at))) continue;
    const std::string_view between = text.substr(done, start - std::min(start, done));
    emit(longest->strips_left ? without_trailing_space(between) : between);
    ids.push_back(longest->id);
    done = longest->strips_right ? text.size() - without_leading_space(text.substr(at)).size() : at;
  }
  emit(text.substr(done));
}

}  // namespace strain::text
