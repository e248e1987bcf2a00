#pragma once

#include "trainer/models/costs/part_cost.h"

namespace strain {

// What the cost of ops::attention depends on.
struct AttentionSizes {
  int64_t width;  // the hidden size
  int64_t heads, key_heads, head_width;
  bool causal = false;
  int64_t window = 0;
  bool reads_source = false;  // it is cross-attention
  bool learned_bias = false, alibi = false, soft_cap = false, sinks = false;
  bool drops = false;  // whether training applies dropout to the probabilities
};

// The cost of attention together with its projections.
PartCost attention_cost(const AttentionSizes& sizes);

}  // namespace strain
