#pragma once

#include <span>

#include "trainer/generate/decoding.h"

namespace strain {

// Throws the error for logits that are not finite.
[[noreturn]] void fail_for_logits();

// Chooses the tokens that follow one prompt: greedily, by sampling or by beam search, as transformers does.
class Search {
 public:
  struct Hypothesis {
    std::vector<int32_t> tokens;  // including the start tokens
    float score = 0;
    int64_t parent = 0;  // an index into the previous step's hypotheses
  };

  // `start` holds the tokens that the decoder has already read. At most `limit` tokens follow, and `limit`
  // must be at least 1. `key` seeds the sampling.
  Search(const Decoding& decoding, std::vector<int32_t> start, int64_t limit, uint64_t key);

  // There is one hypothesis at first, and then one for each beam, even after the search is done.
  const std::vector<Hypothesis>& running() const { return running_; }
  bool done() const { return done_; }

  // Takes a row of logits for each running hypothesis, and overwrites them.
  void advance(std::span<float> logits);

  // Whether the next token is simply the one with the highest logit. If so, advance_to() can take the place
  // of advance().
  bool takes_likeliest() const;
  void advance_to(int32_t token);

  // Returns the tokens after the start, including any end token. The search must be done.
  std::vector<int32_t> result() const;

 private:
  void apply_penalties(const Hypothesis& hypothesis, std::span<float> scores) const;
  void filter_for_sampling(std::span<float> scores) const;
  std::vector<Hypothesis> candidates(std::span<const float> scores, size_t count) const;
  bool ends(const Hypothesis& hypothesis) const;
  float length_normalized(float score, int64_t length) const;
  void keep_beams(std::vector<Hypothesis> best);

  const Decoding& decoding_;
  int64_t start_, limit_;
  uint64_t key_;
  int64_t generated_ = 0;
  std::vector<Hypothesis> running_, finished_;
  bool done_ = false;
};

}  // namespace strain
