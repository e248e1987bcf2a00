// Several records' tokens in one example.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/data/dataset.h"

namespace strain {

// The batch of `datasets.map`, within which transformers' scripts join texts and TRL packs examples.
inline constexpr int64_t kGroupSize = 1000;

// Joins texts and cuts them into blocks. What a group of records leaves after its last whole block is
// dropped.
class Joiner {
 public:
  explicit Joiner(int64_t block_size) : block_size_(block_size) {}

  // Takes the next record's tokens, and returns the blocks that they complete.
  std::vector<Example> add(std::span<const int32_t> tokens);

  // So far, counting those that wait for a block.
  int64_t tokens_left_out() const { return dropped_ + std::ssize(pending_); }

 private:
  int64_t block_size_;
  int64_t records_ = 0;
  int64_t dropped_ = 0;
  std::vector<int32_t> pending_;
};

// Puts whole examples, longest first, each into the first pack that has room for it.
std::vector<Example> pack(std::vector<Example> examples, int64_t max_tokens);

}  // namespace strain
