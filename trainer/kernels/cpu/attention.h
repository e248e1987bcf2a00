// Attention over packed sequences, with an optional window, soft cap, position bias, sinks and dropout.
// Scores are stored for only one tile of queries at a time and recomputed in the backward pass, so memory is
// linear in the sequence length.
#pragma once

#include <span>

#include "runtime/dtype.h"
#include "trainer/kernels/random.h"

namespace strain::cpu {

// A matrix with one row per token. Each row has heads x head_width elements, and rows are `stride` elements
// apart.
struct HeadRows {
  void* data;
  int64_t stride;
};

// Sequence s owns the query rows [query_starts[s], query_starts[s + 1]), and its key rows are given likewise.
// If it has fewer queries than keys, the bias and the causal mask align the queries with the last keys.
struct Attention {
  DType dtype;
  int64_t heads, key_heads, head_width;  // each key/value head serves heads / key_heads query heads
  std::span<const int64_t> query_starts, key_starts;
  std::span<const int64_t> key_lengths;  // if given, a sequence has only so many keys, as in a KV cache
  HeadRows queries, keys, values;
  float scale = 1;  // multiplies the scores before the bias is added
  bool causal = false;
  int64_t window = 0;  // unless 0, a query sees only the keys that are less than this many positions away
  float soft_cap = 0;  // unless 0, a scaled score x becomes soft_cap x tanh(x / soft_cap)
  // The relative position bias has the shape [heads, 2 x radius + 1], or is null. Each score gets the entry
  // at radius + key position - query position. It cannot be combined with a soft cap.
  const float* bias = nullptr;
  int64_t bias_radius = 0;
  const float* sinks = nullptr;  // [heads]: one more score in each softmax, which has no value
  Dropout dropout;               // has one row key per query
  int64_t first_head = 0;        // the number that the first head has in the dropout masks
};

struct AttentionGradients {
  HeadRows queries, keys, values;  // overwritten
  float* bias;                     // accumulated into; [sequences, heads, 2 x radius + 1], or null
  float* sinks;                    // accumulated into; [sequences, heads], or null
};

void attend(const Attention& attention, HeadRows out);

void attend_backward(const Attention& attention, HeadRows dout, const AttentionGradients& gradients);

}  // namespace strain::cpu
