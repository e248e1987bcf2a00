// T5's parameters, with their names in a Hugging Face folder and the names that the blocks use.
#pragma once

#include "trainer/models/families/t5_config.h"
#include "trainer/models/spec.h"

namespace strain::t5 {

inline constexpr const char* kEmbeddingName = "shared.weight";
inline constexpr const char* kHeadName = "lm_head.weight";

// The first unit holds everything outside the layers. Then comes a unit for each encoder layer and each
// decoder layer, and last a unit for the head if it is not tied to the embedding.
std::vector<UnitSpec> units(const T5Config& config);

}  // namespace strain::t5
