#include "trainer/ops/expert_projection.h"

namespace strain::ops {

bool ExpertProjection::trains() const {
  return layer_.weight.grad.defined() || (layer_.adapter && layer_.adapter->trains());
}

at::Tensor ExpertProjection::forward(const at::Tensor& x) {
  at::Tensor y = times_matrices(x, /*transposed=*/false);
  if (!layer_.adapter) return y;
  const auto [a, b] = layer_.adapter->factors();
  low_rank_ = grouped_product(x, a, groups_).mul_(layer_.adapter->scale);
  add_grouped_product(y, low_rank_, b, groups_);
  return y;
}

at::Tensor ExpertProjection::input_gradient(const at::Tensor& dy) {
  at::Tensor dx = times_matrices(dy, /*transposed=*/true);
  if (layer_.adapter)
    add_grouped_product(dx, low_rank_gradient(dy), layer_.adapter->factors().a.mT(), groups_);
  return dx;
}

void ExpertProjection::add_gradients(const at::Tensor& dy, const at::Tensor& x) {
  add_grouped_gradient(layer_.weight, dy, x, groups_);
  if (!layer_.adapter || !layer_.adapter->trains()) return;
  const auto gradient = [&](const at::Tensor& outputs, const at::Tensor& inputs) {
    const Weight factor{.grad = x.new_zeros({groups_.count(), outputs.size(1), inputs.size(1)})};
    add_grouped_gradient(factor, outputs, inputs, groups_);
    return factor.grad;
  };
  layer_.adapter->add_gradients({gradient(low_rank_gradient(dy), x), gradient(dy, low_rank_)});
}

// Matrices in 4 bits are dequantized one at a time, and only for experts that have rows. That needs the
// groups on the host, so a GPU's grouped GEMM takes all of them at once.
at::Tensor ExpertProjection::times_matrices(const at::Tensor& x, bool transposed) const {
  const auto matrices = [&](int64_t first, int64_t count) {
    return transposed ? layer_.matrices(first, count).mT() : layer_.matrices(first, count);
  };
  if (layer_.weight.value.defined() || !groups_.are_known_to_host())
    return grouped_product(x, matrices(0, groups_.count()), groups_);
  return product_by_group(
      x, transposed ? layer_.inputs() : layer_.outputs(),
      [&](int64_t expert) { return matrices(expert, 1)[0]; }, groups_);
}

const at::Tensor& ExpertProjection::low_rank_gradient(const at::Tensor& dy) {
  if (!dlow_rank_.defined())
    dlow_rank_ = grouped_product(dy, layer_.adapter->factors().b.mT(), groups_).mul_(layer_.adapter->scale);
  return dlow_rank_;
}

}  // namespace strain::ops
