#include "trainer/tokenizer/models/model.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "trainer/io/unicode.h"
#include "trainer/tokenizer/models/trie.h"

namespace strain::text {
namespace {

// `tokenizers` parses a number by rounding its digits to a double and dividing by a power of ten, which can
// be wrong in the last bit. That bit decides between segmentations that would otherwise tie, as in
// "----------", so this function reproduces the error.
double round_like_tokenizers(double score) {
  std::array<char, 32> text{};
  const char* end = std::to_chars(text.begin(), text.end(), std::abs(score), std::chars_format::fixed).ptr;
  uint64_t digits = 0;
  double scale = 0;
  if (end > text.begin() + 20) return score;  // no trained score is this large or this close to zero
  for (const char* at = text.begin(); at != end; ++at) {
    scale = *at == '.' ? 1 : scale * 10;
    if (*at != '.') digits = digits * 10 + (*at - '0');
  }
  return scale == 0 ? score : std::copysign(static_cast<double>(digits) / scale, score);
}

// A Viterbi search for the best segmentation. The SentencePiece library cannot be used for it, because that
// adds scores in fp32 and so breaks ties differently. With T5's vocabulary, it disagrees with `tokenizers` on
// "lll", "a444" and 22 of 93,591 distinct English words.
class Unigram : public Model {
 public:
  explicit Unigram(const JsonView& spec) : unknown_id_(spec["unk_id"].id()) {
    if (spec["byte_fallback"].flag(false)) spec.refuse_unsupported("the setting", "byte_fallback");
    const bool is_exact = spec[kExactScores].flag(false);
    for (const JsonView& entry : spec["vocab"].items()) {
      tokens_.push_back(entry.item(0).text());
      const double score = entry.item(1).number();
      scores_.push_back(is_exact ? score : round_like_tokenizers(score));
    }
    if (unknown_id_ >= std::ssize(tokens_)) spec.refuse_damaged("\"unk_id\" is outside the vocabulary");
    unknown_score_ = std::ranges::min(scores_) - 10;
    trie_ = Trie(tokens_);
  }

  void encode(std::string_view word, std::vector<int32_t>& ids) const override {
    // best[n] holds the last token of the best segmentation of the first n bytes. The longer token wins a
    // tie.
    struct Step {
      double score = 0;
      size_t start = 0;
      int32_t id = -1;
    };
    std::vector<Step> best(word.size() + 1);
    for (size_t start = 0; start < word.size();) {
      const size_t character_bytes = first_character(word.substr(start)).bytes;
      const auto offer = [&](size_t length, int32_t id, double score) {
        Step& step = best[start + length];
        score += best[start].score;
        if (step.id < 0 || score > step.score) step = {score, start, id};
      };
      bool is_known = false;
      trie_.for_prefixes(word.substr(start), [&](size_t length, int32_t id) {
        offer(length, id, scores_[id]);
        is_known |= length == character_bytes;
      });
      if (!is_known) offer(character_bytes, unknown_id_, unknown_score_);
      start += character_bytes;
    }
    const int64_t first = std::ssize(ids);
    for (size_t end = word.size(); end > 0; end = best[end].start) {
      const bool repeats_unknown =
          end < word.size() && best[end].id == unknown_id_ && ids.back() == unknown_id_;
      if (!repeats_unknown) ids.push_back(best[end].id);
    }
    std::reverse(ids.begin() + first, ids.end());
  }

  std::optional<int32_t> id_of(std::string_view token) const override { return trie_.find(token); }

  std::optional<int32_t> unknown_id() const override { return unknown_id_; }

  const std::vector<std::string>& tokens() const override { return tokens_; }

  size_t token_count() const override { return tokens_.size(); }

 private:
  std::vector<std::string> tokens_;
  std::vector<double> scores_;
  int32_t unknown_id_;
  double unknown_score_;
  Trie trie_;
};

}  // namespace

std::unique_ptr<Model> make_unigram(const JsonView& spec) { return std::make_unique<Unigram>(spec); }

}  // namespace strain::text
