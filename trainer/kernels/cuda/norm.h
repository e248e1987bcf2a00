#pragma once

#include "trainer/kernels/rows.h"

namespace strain::cuda {

// Computes out = x / sqrt(mean(x^2) + epsilon) * (offset + weight) in fp32. ATen's kernel would need the sum
// in x's type, which loses most of a small weight's digits.
struct RmsNorm {
  Rows rows;
  const void *x, *weight;
  float epsilon, offset;
  void* out;
  // If dy is given, `out` is dx instead. Each of the teams, which may not outnumber the rows, then writes its
  // rows' part of the weight's gradient to its own row of `weight_sums`, unless that is null.
  const void* dy = nullptr;
  float* weight_sums = nullptr;
  int64_t teams = 0;
  // The forward kernel adds this to x, writes the result to `sum`, and normalizes that. The backward kernel
  // adds it to dx. It may be null.
  const void* addend = nullptr;
  void* sum = nullptr;
};

// Launches the kernel on the default stream. Throws if the launch fails.
void run(const RmsNorm& kernel);

}  // namespace strain::cuda
