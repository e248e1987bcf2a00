// T5's parameters: their names in a Hugging Face folder, and where the blocks find them.
#pragma once

#include "trainer/models/families/t5_config.h"
#include "trainer/models/spec.h"

namespace strain::t5 {

// The first unit holds what is outside the layers. A unit for each encoder layer follows, then one for each
// decoder layer, and last the head if it has weights of its own.
enum RootParam { kEmbedding, kEncoderBias, kDecoderBias, kEncoderNorm, kDecoderNorm };

// A layer's unit is its sublayers' parameters, one sublayer after another.
enum SelfAttentionParam { kSelfNorm, kSelfQueriesKeysValues, kSelfOut, kSelfAttentionParams };
enum CrossAttentionParam { kCrossNorm, kCrossQueries, kCrossKeysValues, kCrossOut, kCrossAttentionParams };
enum FeedForwardParam { kFeedNorm, kFeedIn, kFeedOut, kFeedForwardParams };

inline constexpr const char* kEmbeddingName = "shared.weight";
inline constexpr const char* kHeadName = "lm_head.weight";

std::vector<UnitSpec> units(const T5Config& config);

}  // namespace strain::t5
