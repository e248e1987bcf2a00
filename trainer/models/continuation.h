#pragma once

#include "trainer/models/batch.h"

namespace strain {

// The batches of one generation: the prompts, and then a token for each hypothesis at a time.
class Continuation {
 public:
  Continuation(const Model& model, std::span<const std::vector<int32_t>> prompts, at::Device device);
  Continuation(const Continuation&) = delete;
  Continuation& operator=(const Continuation&) = delete;

  // A pass gives a row of logits for each hypothesis. At first the prompts are those.
  const Batch& batch() const { return batch_; }

  // The next hypotheses: each is one of the last, and one more token. Every prompt has equally many, in a
  // run.
  void extend(std::span<const int64_t> parents, std::span<const int64_t> tokens);

 private:
  const Model& model_;
  at::Device device_;
  Batch batch_;
  Past past_;
};

}  // namespace strain
