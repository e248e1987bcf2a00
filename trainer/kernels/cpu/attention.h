// Attention over packed sequences, with a relative bias and dropout. Scores exist for one tile of
// queries at a time and are computed again in the backward pass, so memory is linear in the length.
#pragma once

#include <span>

#include "runtime/dtype.h"
#include "trainer/kernels/random.h"

namespace strain::cpu {

// Rows of heads x head_width elements, `stride` elements apart.
struct HeadRows {
  void* data;
  int64_t stride;
};

// Sequence s has the query rows from query_starts[s] to query_starts[s + 1], and likewise its keys. For the
// bias and the causal mask, a sequence's queries are at the positions of its last keys.
struct Attention {
  DType dtype;
  int64_t heads, key_heads, head_width;  // each head of the keys and values serves heads / key_heads queries
  std::span<const int64_t> query_starts, key_starts;
  HeadRows queries, keys, values;
  float scale = 1;  // of the scores, before the bias
  bool causal = false;
  int64_t window = 0;  // unless 0, a causal query sees only this many keys
  // Null, or [heads, 2 x radius + 1]: what a score gains, at radius + key position - query position.
  const float* bias = nullptr;
  int64_t bias_radius = 0;
  Dropout dropout;  // its rows are the queries'
};

struct AttentionGradients {
  HeadRows queries, keys, values;  // overwritten
  float* bias;                     // null, or [sequences, heads, 2 x radius + 1], added to
};

void attend(const Attention& attention, HeadRows out);

void attend_backward(const Attention& attention, HeadRows dout, const AttentionGradients& gradients);

}  // namespace strain::cpu
