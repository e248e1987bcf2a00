#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

// The LoRA adapters of one projection of a layer's experts. Expert e's output gains scale * B[e] A[e] x.
struct ExpertAdapter {
  // A matrix for each expert, contiguous and with the padding of the projection. On a GPU, the rank is padded
  // with zeros too.
  struct Factors {
    at::Tensor a;  // [experts, rank, in]
    at::Tensor b;  // [experts, out, rank]
  };

  // PEFT's matrices, [experts * rank, in] and [out, rank * experts].
  Weight a, b;
  float scale = 1;
  int64_t experts = 0;
  int64_t stacked = 1;  // the outputs are this many ranges, each with its own padding
  int64_t padded_in = 0, padded_out = 0, padded_rank = 0;

  bool trains() const { return a.grad.defined(); }

  // Returns the matrices, arranged for grouped products. They are not scaled, and must not be changed.
  Factors factors() const;

  // Adds the gradients of factors() to those of `a` and `b`.
  void add_gradients(const Factors& gradients) const;
};

// One projection of all of a layer's experts. On a GPU, `in` and each projection's share of `out` are padded
// with zeros to a multiple of 8. The number of experts is not padded.
struct ExpertLinear {
  // `value` and `grad` are [experts, out, in]. If the model stores [experts, in, out], they are transposed
  // views. In 4 bits both are undefined.
  Weight weight;
  Weight bias;  // [experts, out], or undefined
  std::optional<ExpertAdapter> adapter;

  int64_t experts() const;
  int64_t outputs() const;
  int64_t inputs() const;

  // Returns [count, out, in], outside autograd. It is a view of the weight, or a new tensor in 4 bits.
  at::Tensor matrices(int64_t first, int64_t count) const;
};

}  // namespace strain::ops
