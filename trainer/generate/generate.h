#pragma once

#include "trainer/generate/decoding.h"
#include "trainer/zero/inference.h"

namespace strain {

using TokenLists = std::vector<std::vector<int32_t>>;

// Returns the tokens that the model generates after each prompt, including the end token. Sampling for prompt
// i depends only on keys[i]. Every rank must call it, with its own prompts or with none.
TokenLists continue_prompts(Inference& inference, const Decoding& decoding, const TokenLists& prompts,
                            std::span<const uint64_t> keys);

}  // namespace strain
