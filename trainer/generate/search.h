#pragma once

#include <span>

#include "trainer/generate/decoding.h"

namespace strain {

// The choice of one prompt's tokens: greedy, sampled or by beam search, as transformers does it.
class Search {
 public:
  struct Hypothesis {
    std::vector<int32_t> tokens;  // with the start
    float score = 0;
    int64_t parent = 0;  // among the hypotheses before
  };

  // `start` is what the decoder has read before. At most `limit` tokens follow, at least 1. `key` seeds
  // sampling.
  Search(const Decoding& decoding, std::vector<int32_t> start, int64_t limit, uint64_t key);

  // One at first, and then one for each beam, also once the search is done.
  const std::vector<Hypothesis>& running() const { return running_; }
  bool done() const { return done_; }

  // Takes a row of logits for each running hypothesis, and overwrites them.
  void advance(std::span<float> logits);

  // Once done: the tokens after the start, with the end token if one came.
  std::vector<int32_t> result() const;

 private:
  void constrain(const Hypothesis& hypothesis, std::span<float> scores) const;
  void narrow(std::span<float> scores) const;
  std::vector<Hypothesis> candidates(std::span<const float> scores, size_t count) const;
  bool ends(const Hypothesis& hypothesis) const;
  float per_length(float score, int64_t length) const;
  void keep_beams(std::vector<Hypothesis> best);

  const Decoding& decoding_;
  int64_t start_, limit_;
  uint64_t key_;
  int64_t generated_ = 0;
  std::vector<Hypothesis> running_, finished_;
  bool done_ = false;
};

}  // namespace strain
