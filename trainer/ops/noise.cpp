#include "trainer/ops/noise.h"

#include <ATen/core/grad_mode.h>

#include <cmath>

#include "trainer/ops/layers.h"

namespace strain::ops {
namespace {

// The noise is built from dropout masks, which are the same on every device and on any number of ranks.
// Dropout at the rate 1/2 turns 1/2 into 0 or 1, and each round puts such a bit in front of the binary
// fraction so far.
at::Tensor uniform_noise(const at::Tensor& x, const NoiseBits& bits) {
  const at::NoGradGuard no_grad;
  const at::Tensor halves = x.new_full(x.sizes(), 0.5, at::kFloat);
  at::Tensor sum;
  for (const Dropout& bit : bits) sum = dropout_add(halves, bit, sum.defined() ? sum.mul_(0.5) : sum);
  // The sum takes 256 evenly spaced values from 0 to just below 2.
  return sum.sub_(1 - std::exp2(-static_cast<double>(bits.size())));
}

}  // namespace

at::Tensor add_neftune_noise(const at::Tensor& x, const Sequences& sequences, float alpha,
                             const NoiseBits& bits, int64_t first_row) {
  std::vector<float> limits;
  limits.reserve(sequences.rows());
  for (int64_t sequence = 0; sequence < sequences.count(); ++sequence) {
    const int64_t length = sequences.length(sequence);
    limits.insert(limits.end(), length, alpha / std::sqrt(static_cast<float>(length * x.size(1))));
  }
  const at::Tensor of_rows = upload(std::span<const float>(limits).subspan(first_row, x.size(0)), x.device());
  return x.add(uniform_noise(x, bits).mul_(of_rows.unsqueeze(1)).to(x.scalar_type()));
}

}  // namespace strain::ops
