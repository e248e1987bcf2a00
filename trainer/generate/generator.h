#pragma once

#include <memory>

#include "trainer/generate/search.h"
#include "trainer/models/continuation.h"
#include "trainer/zero/inference.h"

namespace strain {

// Returns the most tokens that may be generated after a prompt of this length. Throws if that is none.
int64_t generation_limit(const Model& model, const Decoding& decoding, int64_t prompt_tokens);

// Returns the most tokens that the decoder reads for such a prompt. It never falls as the prompt grows.
int64_t most_decoder_tokens(const Model& model, const Decoding& decoding, int64_t prompt_tokens);

struct Prompt {
  int64_t id = 0;  // for the caller, to tell which prompt has finished
  std::vector<int32_t> tokens;
  uint64_t key = 0;  // sampling depends only on this
};

struct Completion {
  int64_t id = 0;
  std::vector<int32_t> tokens;  // including any end token
};

// Decodes several prompts at once, with continuous batching: a prompt leaves the batch as soon as it has
// finished, and another can take its place. start() and step() each run one forward pass, so they involve
// other ranks only if the weights are sharded.
class Generator {
 public:
  // `inference` and `decoding` must outlive it.
  Generator(Inference& inference, const Decoding& decoding, int64_t most_prompts, int64_t longest_prompt);

  bool is_idle() const { return running_.empty(); }

  // Returns how many more prompts can start now.
  int64_t room() const { return continuation_.can_add_prompts() ? most_prompts_ - std::ssize(running_) : 0; }

  // Reads the prompts, of which there must be some, and chooses their first tokens.
  void start(std::span<const Prompt> prompts);

  // Chooses one more token for each running prompt. The generator must not be idle.
  void step();

  // Returns the prompts that have finished since the last call.
  std::vector<Completion> take_finished() { return std::exchange(finished_, {}); }

 private:
  struct Running {
    int64_t id;
    std::unique_ptr<Search> search;
    std::vector<int64_t> hypotheses;  // the indices in the continuation of those that the search has
  };

  void choose(const Batch& batch, size_t first_block, std::span<Running> some);
  void drop_finished();

  Inference& inference_;
  const Decoding& decoding_;
  int64_t most_prompts_;
  Continuation continuation_;
  std::vector<Running> running_;
  std::vector<Completion> finished_;
};

}  // namespace strain
