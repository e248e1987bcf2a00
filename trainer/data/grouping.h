// Combines the tokens of several records into one example.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/data/dataset.h"

namespace strain {

// This is the batch size of `datasets.map`. transformers' scripts join texts, and TRL packs examples, only
// within such a group.
inline constexpr int64_t kGroupSize = 1000;

// Joins texts and cuts them into blocks. In each group of records, the tokens after the last full block are
// dropped.
class Joiner {
 public:
  explicit Joiner(int64_t block_size) : block_size_(block_size) {}

  // Takes the next record's tokens, and returns the blocks that they complete.
  std::vector<Example> add(std::span<const int32_t> tokens);

  // Returns how many tokens have been dropped so far, including those that do not fill a block yet.
  int64_t tokens_left_out() const { return dropped_ + std::ssize(pending_); }

 private:
  int64_t block_size_;
  int64_t records_ = 0;
  int64_t dropped_ = 0;
  std::vector<int32_t> pending_;
};

// Packs whole examples by first-fit decreasing: longest first, each goes into the first pack that has room.
std::vector<Example> pack(std::vector<Example> examples, int64_t max_tokens);

}  // namespace strain
