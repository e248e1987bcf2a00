#include "trainer/generate/prompt_queue.h"

#include <algorithm>

namespace strain {
namespace {

// One pass reads prompts of about this many tokens in all. That is enough for efficient GEMMs, and bounds the
// activations.
constexpr size_t kTokensPerPass = 2048;

// A pass over new prompts holds up the running ones, so it waits until this share of the batch is free.
constexpr int64_t kRefillDivisor = 8;

}  // namespace

std::vector<Completion> PromptQueue::advance() {
  if (!generator_ || (next_ == end_ && generator_->is_idle())) {
    // If the longest prompt makes the batch small, it serves only until a batch twice as large would fit.
    batch_size_ = prompts_at_once(prompts_[next_]);
    while (end_ < prompts_.size() && prompts_at_once(prompts_[end_]) < 2 * batch_size_) ++end_;
    batch_size_ = std::min(batch_size_, static_cast<int64_t>(end_ - next_));
    generator_.emplace(inference_, decoding_, batch_size_, std::ssize(prompts_[next_].tokens));
  }
  Generator& generator = *generator_;
  const size_t most = std::min<size_t>(generator.room(), end_ - next_);
  is_filling_ = most > 0 && (is_filling_ || generator.room() * kRefillDivisor >= batch_size_);
  if (!is_filling_) {
    generator.step();
    return generator.take_finished();
  }
  size_t count = 1, tokens = prompts_[next_].tokens.size();
  while (count < most && (tokens += prompts_[next_ + count].tokens.size()) <= kTokensPerPass) ++count;
  generator.start(std::span(prompts_).subspan(next_, count));
  next_ += count;
  return generator.take_finished();
}

int64_t PromptQueue::prompts_at_once(const Prompt& longest) const {
  const Model& model = inference_.model();
  const int64_t length = std::ssize(longest.tokens), beams = decoding_.num_beams;
  const int64_t bytes = cache_bytes(model.dimensions, limits_.element_bytes, beams,
                                    most_decoder_tokens(model, decoding_, length), length);
  return std::max<int64_t>(1, std::min(limits_.sequences / beams, limits_.cache_bytes / bytes));
}

}  // namespace strain
