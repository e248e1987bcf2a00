// Tests NEFTune's noise against its definition.
#include "trainer/ops/noise.h"
// ATen must come before Catch2.
#include <ATen/ops/zeros.h>

#include <cmath>

#include "tests/support/catch.h"

namespace strain::test {
namespace {

TEST_CASE("NEFTune's noise is uniform within alpha over the root of each sequence's size") {
  constexpr int64_t kWidth = 256;
  const std::vector<int64_t> lengths{100, 400};
  const Sequences sequences(lengths, at::kCPU);
  std::vector<uint64_t> keys(sequences.rows());
  for (size_t row = 0; row < keys.size(); ++row) keys[row] = derive(1, row);
  ops::NoiseBits bits;
  for (size_t site = 0; site < bits.size(); ++site) bits[site] = {0.5F, keys.data(), site};
  const at::Tensor x = at::zeros({sequences.rows(), kWidth}).requires_grad_();
  const at::Tensor y = ops::add_neftune_noise(x, sequences, 5, bits);

  for (const at::Tensor& noise : y.detach().split_with_sizes(lengths)) {
    const at::Tensor scaled = noise.mul(std::sqrt(static_cast<double>(noise.numel())) / 5);
    // With 25,600 values, the standard errors of these means are below 0.004.
    CHECK(scaled.abs().max().item<double>() == Approx(0.995).margin(0.005));
    CHECK(scaled.mean().item<double>() == Approx(0).margin(0.015));
    CHECK(scaled.square().mean().item<double>() == Approx(1.0 / 3).margin(0.01));
    CHECK(scaled.slice(0, 1).mul(scaled.slice(0, 0, -1)).mean().item<double>() == Approx(0).margin(0.01));
    CHECK(scaled.gt(0.8).to(at::kDouble).mean().item<double>() == Approx(0.1).margin(0.01));
  }
  y.sum().backward();
  CHECK(x.grad().eq(1).all().item<bool>());
}

}  // namespace
}  // namespace strain::test
