#pragma once

#include "trainer/kernels/rows.h"

namespace strain::cuda {

// Applies RoPE to the whole of each query's and key's head, in rows of queries, keys and values. If it has
// weights, it first applies RMSNorm to each of those heads. Every array must be aligned to 16 bytes.
struct RotateHeads {
  // A thread takes this many of a head's pairs.
  static constexpr int kPairs = 8;

  // The threads of one head must fit in a warp to sum its squares.
  static constexpr bool serves(int64_t head_width, bool normalizes) {
    return head_width % (int64_t{2} * kPairs) == 0 &&
           (!normalizes || ((head_width & (head_width - 1)) == 0 && head_width <= 512));
  }

  struct Gradient {
    const void* start = nullptr;
    int64_t stride = 0;  // of its rows
  };

  Rows rows;
  int64_t heads, key_heads, head_width;
  const float *cosines, *sines;  // [rows, head_width / 2]
  const void* x;
  void* out;  // it may be x, whose values are then not touched
  const void *query_weight = nullptr, *key_weight = nullptr;
  float epsilon = 0, offset = 0;  // as in RmsNorm
  // If these are given, `out` is the gradient of x instead, and x is read only for the norms. Each of the
  // teams then writes its rows' part of the weights' gradients to `weight_sums`, unless that is null.
  Gradient dq, dk, dv;
  float* weight_sums = nullptr;  // [teams, heads + key_heads, head_width]
  int64_t teams = rows.count;    // at most the number of rows

  bool normalizes() const { return query_weight != nullptr; }
  bool is_backward() const { return dq.start != nullptr; }
};

// Launches the kernel on the default stream. Throws if the launch fails.
void run(const RotateHeads& kernel);

}  // namespace strain::cuda
