#pragma once

#include "trainer/models/batch.h"
#include "trainer/models/kv_cache.h"

namespace strain {

// Makes the batches of generation, and owns its KV cache. It holds a list of hypotheses, each of which is a
// sequence that the decoder has read. Hypothesis i owns the i-th of the cache's equally long ranges of rows,
// so a new token is written in place. It also owns the i-th state of each layer of linear attention.
//
// Each batch must go through a forward pass before the next call. That gives a row of logits for each of its
// hypotheses.
class Continuation {
 public:
  // There may never be more than `most_hypotheses`, and none may grow longer than `most_tokens`.
  Continuation(const Model& model, at::Device device, int64_t most_hypotheses, int64_t most_tokens)
      : model_(model), device_(device), most_hypotheses_(most_hypotheses), most_tokens_(most_tokens) {}
  Continuation(const Continuation&) = delete;
  Continuation& operator=(const Continuation&) = delete;

  int64_t size() const { return std::ssize(hypotheses_); }

  // A GPU applies one position bias to all of an encoder-decoder's hypotheses, so they must be equally long.
  bool can_add_prompts() const {
    return model_.kind != ModelKind::kEncoderDecoder || size() == 0 || hypotheses_[0].tokens.size() == 1;
  }

  // Appends a hypothesis for each prompt, and returns the batch of only those.
  const Batch& add_prompts(std::span<const std::vector<int32_t>> prompts);

  // Makes hypothesis i a copy of the old hypothesis parents[i], and drops all others. A prompt's hypotheses
  // must be consecutive. It copies only the cached rows that differ, so beams never copy their common start
  // again.
  void select(std::span<const int64_t> parents);

  // Appends tokens[i] to hypothesis i, and returns the batch of those tokens.
  const Batch& extend(std::span<const int64_t> tokens);

 private:
  struct Hypothesis {
    // Each token that is written to the cache gets a new number, so equal numbers mean equal rows.
    std::vector<int64_t> tokens;
    int64_t source_start = 0, source_length = 0;  // its rows of the cache for cross-attention
  };

  void reserve(int64_t tokens);
  void copy_delta_states(std::span<const int64_t> parents);
  int64_t append_token(int64_t hypothesis);
  void describe_sources();

  const Model& model_;
  at::Device device_;
  int64_t most_hypotheses_, most_tokens_;
  int64_t capacity_ = 0;  // the rows that each hypothesis owns
  int64_t written_tokens_ = 0, source_rows_ = 0;
  std::vector<Hypothesis> hypotheses_;
  std::optional<Batch> batch_;
  KvCache cache_;
};

}  // namespace strain
