#include "trainer/generate/generate.h"

#include <algorithm>

#include "trainer/generate/generator.h"

namespace strain {

TokenLists continue_prompts(Inference& inference, const Decoding& decoding, const TokenLists& prompts,
                            std::span<const uint64_t> keys) {
  std::vector<Prompt> numbered;
  numbered.reserve(prompts.size());
  int64_t longest = 0;
  for (int64_t i = 0; i < std::ssize(prompts); ++i) {
    numbered.push_back({i, prompts[i], keys[i]});
    longest = std::max(longest, std::ssize(prompts[i]));
  }
  Generator generator(inference, decoding, std::ssize(prompts), longest);

  // A rank that has nothing left to do goes on with empty passes, to help gather the weights.
  const auto any_rank = [&](bool busy) { return inference.sum(std::array{busy ? 1.0 : 0.0})[0] > 0; };
  if (any_rank(!prompts.empty())) prompts.empty() ? void(inference.run(nullptr)) : generator.start(numbered);
  while (any_rank(!generator.is_idle()))
    generator.is_idle() ? void(inference.run(nullptr, inference.model().first_decoding_block))
                        : generator.step();

  TokenLists results(prompts.size());
  for (Completion& completion : generator.take_finished())
    results[completion.id] = std::move(completion.tokens);
  return results;
}

}  // namespace strain
