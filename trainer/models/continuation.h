#pragma once

#include "trainer/models/batch.h"

namespace strain {

// Makes the batches of one generation, and owns its KV cache. The first batch holds the prompts. Each later
// one holds one new token for each hypothesis.
class Continuation {
 public:
  Continuation(const Model& model, std::span<const std::vector<int32_t>> prompts, at::Device device);
  Continuation(const Continuation&) = delete;
  Continuation& operator=(const Continuation&) = delete;

  // A forward pass on this batch gives a row of logits for each hypothesis. At first, each prompt is one
  // hypothesis.
  const Batch& batch() const { return batch_; }

  // Moves on to the next batch. New hypothesis i is the old hypothesis parents[i] followed by tokens[i]. All
  // prompts must have equally many hypotheses, and each prompt's must be consecutive.
  void extend(std::span<const int64_t> parents, std::span<const int64_t> tokens);

 private:
  const Model& model_;
  at::Device device_;
  Batch batch_;
  KvCache cache_;
};

}  // namespace strain
