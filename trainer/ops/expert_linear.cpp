#include "trainer/ops/expert_linear.h"

#include <ATen/core/grad_mode.h>

#include <array>

#include "trainer/ops/four_bit_matrix.h"

namespace strain::ops {
namespace {

// These two view PEFT's matrices, or their gradients, as [experts, 1, rank, in] and as
// [experts, stacked, out / stacked, rank].
at::Tensor a_by_expert(const ExpertAdapter& adapter, const at::Tensor& a) {
  return a.unflatten(0, {adapter.experts, 1, -1});
}

at::Tensor b_by_expert(const ExpertAdapter& adapter, const at::Tensor& b) {
  return b.unflatten(1, {-1, adapter.experts}).unflatten(0, {adapter.stacked, -1}).permute({3, 0, 1, 2});
}

// Returns the part of a factor that is not padding, in the shape of `plain`.
at::Tensor inside_padding(const at::Tensor& factor, const at::Tensor& plain) {
  return factor.unflatten(1, {plain.size(1), -1}).narrow(2, 0, plain.size(2)).narrow(3, 0, plain.size(3));
}

at::Tensor padded_factor(const at::Tensor& plain, int64_t rows, int64_t columns) {
  const std::array shape{plain.size(0), rows, columns};
  if (plain.numel() == shape[0] * rows * columns) return plain.contiguous().view(shape);
  at::Tensor factor = plain.new_zeros(shape);
  inside_padding(factor, plain).copy_(plain);
  return factor;
}

}  // namespace

ExpertAdapter::Factors ExpertAdapter::factors() const {
  const at::NoGradGuard no_grad;
  return {padded_factor(a_by_expert(*this, a.unpadded().value), padded_rank, padded_in),
          padded_factor(b_by_expert(*this, b.unpadded().value), padded_out, padded_rank)};
}

void ExpertAdapter::add_gradients(const Factors& gradients) const {
  const at::NoGradGuard no_grad;
  const at::Tensor da = a_by_expert(*this, a.unpadded().grad), db = b_by_expert(*this, b.unpadded().grad);
  da.add_(inside_padding(gradients.a, da));
  db.add_(inside_padding(gradients.b, db));
}

int64_t ExpertLinear::experts() const {
  return weight.four_bit ? weight.four_bit->stack.repeats : weight.value.size(0);
}

int64_t ExpertLinear::outputs() const {
  return weight.four_bit ? weight.four_bit->stack.single().total_rows() : weight.value.size(1);
}

int64_t ExpertLinear::inputs() const {
  return weight.four_bit ? weight.four_bit->stack.padded_columns : weight.value.size(2);
}

at::Tensor ExpertLinear::matrices(int64_t first, int64_t count) const {
  if (!weight.four_bit) return weight.value.narrow(0, first, count);
  return weight.four_bit->repeats(first, count).dequantized().view({count, outputs(), inputs()});
}

}  // namespace strain::ops
