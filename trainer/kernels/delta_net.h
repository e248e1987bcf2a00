// The arguments of the gated delta net's kernels, which both the CPU and the GPU code accept. As in rows.h,
// matrices are dense and row-major, and every pointer refers to memory on the device that runs the kernel.
#pragma once

#include "trainer/kernels/rows.h"

namespace strain {

// A causal depthwise convolution over packed sequences. The last tap multiplies a row itself, the tap before
// it multiplies the row before, and so on, as far back as the start of the row's sequence.
struct Convolve {
  Rows rows;
  const void* x;
  const void* taps;  // [tap_count, width]
  int64_t tap_count;
  const int64_t* positions;  // each row's place in its sequence
  bool backward;             // x is then the output's gradient, and y the input's
  void* y;
};

// Finds the gradient of the taps. Each block of rows has a sum of its own, so that no two threads race.
struct ConvolveTapGradient {
  static constexpr int64_t kBlockRows = 64;

  Rows rows;
  const void *x, *dy;
  int64_t tap_count;
  const int64_t* positions;
  float* sums;  // [blocks, tap_count, width]

  STRAIN_ELEMENT int64_t blocks() const { return (rows.count + kBlockRows - 1) / kBlockRows; }
};

// The convolution for one new token of each sequence. It also moves the token into the history.
struct ConvolveStep {
  Rows rows;
  const void *x, *taps;
  int64_t tap_count;
  void* history;  // [rows, tap_count - 1, width]: the latest inputs, oldest first
  void* y;
};

// The heads of the gated delta rule. A row of its input has all queries, then all keys, then all values. Each
// head of the queries and keys serves group() consecutive heads of the values.
struct DeltaHeads {
  int64_t key_heads, value_heads, key_width, value_width;

  STRAIN_ELEMENT int64_t group() const { return value_heads / key_heads; }
  STRAIN_ELEMENT int64_t key_columns() const { return key_heads * key_width; }
  STRAIN_ELEMENT int64_t value_columns() const { return value_heads * value_width; }
  STRAIN_ELEMENT int64_t input_columns() const { return 2 * key_columns() + value_columns(); }
};

// This is added to the squared length of a query or a key, before it is divided by its length.
inline constexpr float kDeltaNormEpsilon = 1e-6F;

// The gated delta rule for one new token of each sequence. It updates the states in place.
struct DeltaStep {
  Rows rows;  // of the input
  DeltaHeads heads;
  const void* input;
  const float* gates;  // [rows, 2, value heads]: the logarithms of the decays, then the betas
  float* states;       // [rows, value heads, key width, value width]
  void* output;
};

// A GPU takes the gated delta rule in chunks of this many tokens.
inline constexpr int kDeltaChunkRows = 64;

}  // namespace strain
