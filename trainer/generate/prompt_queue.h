#pragma once

#include "trainer/generate/generator.h"

namespace strain {

struct QueueLimits {
  int64_t sequences = 1;    // the most to decode at once; each beam is one
  int64_t cache_bytes = 0;  // fewer are decoded at once if their KV cache could outgrow this
  int64_t element_bytes = 4;
};

// Works through any number of prompts, and keeps a Generator's batch full. The weights must not be sharded.
class PromptQueue {
 public:
  // The longest prompts must come first. That keeps a batch's lengths alike, and a prompt that is too long
  // for the memory then fails at once. `inference` and `decoding` must outlive the queue.
  PromptQueue(Inference& inference, const Decoding& decoding, std::vector<Prompt> prompts, QueueLimits limits)
      : inference_(inference), decoding_(decoding), prompts_(std::move(prompts)), limits_(limits) {}

  bool is_done() const { return next_ == prompts_.size() && (!generator_ || generator_->is_idle()); }

  // Runs one forward pass, and returns the prompts that it has finished. The queue must not be done.
  std::vector<Completion> advance();

 private:
  int64_t prompts_at_once(const Prompt& longest) const;

  Inference& inference_;
  const Decoding& decoding_;
  std::vector<Prompt> prompts_;
  QueueLimits limits_;
  std::optional<Generator> generator_;
  int64_t batch_size_ = 0;
  size_t next_ = 0, end_ = 0;  // the prompts that the generator has yet to start
  bool is_filling_ = false;
};

}  // namespace strain
