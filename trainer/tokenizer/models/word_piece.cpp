#include <algorithm>

#include "trainer/io/unicode.h"
#include "trainer/tokenizer/models/mapped_model.h"
#include "trainer/tokenizer/models/model.h"
#include "trainer/tokenizer/models/trie.h"

namespace strain::text {
namespace {

class WordPiece final : public MappedModel {
 public:
  explicit WordPiece(const JsonView& spec) : MappedModel(spec), starts_(tokens()) {
    if (!unknown_id()) spec.refuse_damaged("its vocabulary lacks " + in_quotes(spec["unk_token"].text()));
    if (const JsonView limit = spec["max_input_chars_per_word"]; !limit.is_null())
      max_characters_ = limit.id();
    const JsonView given = spec["continuing_subword_prefix"];
    const std::string prefix = given.is_null() ? "##" : given.text();
    std::vector<std::string> continuations;
    continuations.reserve(tokens().size());
    for (const std::string& token : tokens()) {
      continuations.push_back(token.starts_with(prefix) ? token.substr(prefix.size()) : "");
    }
    continuations_ = Trie(continuations);
  }

  void encode(std::string_view word, std::vector<int32_t>& ids) const override {
    const size_t first = ids.size();
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    bool is_encodable = std::ssize(word) <= max_characters_ ||
                        std::ranges::count_if(word, starts_character) <= max_characters_;
    for (const Trie* trie = &starts_; is_encodable && !word.empty(); trie = &continuations_) {
      size_t longest = 0;
      int32_t longest_id = 0;
      trie->for_prefixes(word, [&](size_t length, int32_t id) {
        longest = length;
        longest_id = id;
      });
      ids.push_back(longest_id);
      word.remove_prefix(longest);
      is_encodable = longest > 0;
    }
    if (is_encodable) return;
    ids.resize(first);
    ids.push_back(unknown_id().value_or(0));
  }

 private:
  Trie starts_;
  Trie continuations_;  // the tokens that continue a word, without their "##" prefix
  int64_t max_characters_ = 100;
};

}  // namespace

std::unique_ptr<Model> make_word_piece(const JsonView& spec) { return std::make_unique<WordPiece>(spec); }

}  // namespace strain::text
