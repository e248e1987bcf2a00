#include "trainer/models/costs/position_bias.h"

#include "trainer/ops/attention_method.h"

namespace strain {
namespace {

double dense_bias_numel(int64_t heads, const PassSizes& pass) {
  const bool is_dense = pass.on_gpu() && pass.tokens.longest <= ops::kLongestForDenseBias;
  return is_dense ? to_real(heads) * pass.tokens.longest * pass.tokens.longest : 0;
}

}  // namespace

// There is one matrix for all layers, plus one for each record if it must also mask padding. ATen returns a
// gradient for each record, and the sum of those accumulates over the layers in fp32.
Footprint PositionBiasCost::in_layers(const PassSizes& pass, bool causal) const {
  const double one = dense_bias_numel(heads, pass), element = pass.element_bytes();
  const double masked = pass.work.batch.padded && !causal ? pass.sequences() : 0;
  const double kept = (1 + masked) * one * element;
  // Making a matrix takes one more copy of it, and the shared one starts out in fp32.
  if (!pass.trains()) return {kept, one * std::max(masked * element, element + kFp32Bytes)};
  // If the gradient is the largest tensor, long-lived tensors fragment its freed block, so the next gradient
  // needs a new block.
  const double copies =
      (one > pass.tokens.longest * to_real(widest_activation) ? 2 : 1) * pass.sequences() + 1;
  return {kept, one * (copies * element + kFp32Bytes)};
}

double PositionBiasCost::in_own_backward(const PassSizes& pass, bool causal) const {
  if (!pass.trains()) return 0;
  return in_layers(pass, causal).kept +
         dense_bias_numel(heads, pass) * (2 * pass.element_bytes() + 4 * kFp32Bytes);
}

}  // namespace strain
