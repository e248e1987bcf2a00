#pragma once

#include "trainer/generate/decoding.h"
#include "trainer/zero/inference.h"

namespace strain {

using TokenLists = std::vector<std::vector<int32_t>>;

// What the model writes after each prompt, end token included. Sampling for prompt i follows from keys[i]
// alone. Every rank must call it, with its own prompts or with none.
TokenLists continue_prompts(Inference& inference, const Decoding& decoding, const TokenLists& prompts,
                            std::span<const uint64_t> keys);

}  // namespace strain
