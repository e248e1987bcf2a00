#include "trainer/ops/loss.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "trainer/kernels/cpu/layers.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/product.h"

namespace strain::ops {
namespace {

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                         std::optional<float> gradient_scale) {
  if (!logits.is_cpu()) return plain::cross_entropy(logits, labels, gradient_scale);
  const cpu::Rows rows{logits.size(0), logits.size(1), dtype_of(logits.scalar_type())};
  const double sum = cpu::cross_entropy(rows, logits.data_ptr(), labels.data_ptr<int64_t>(), gradient_scale);
  return logits.new_full({}, sum, at::kDouble);
}

// Returns the loss and, unless `dx` is undefined, computes the gradients.
at::Tensor run_chunks(const at::Tensor& x, const Weight& head, const at::Tensor& labels, double scale,
                      int64_t most_logits, const at::Tensor& dx) {
  const at::NoGradGuard no_grad;
  const int64_t chunk_rows = std::max<int64_t>(1, most_logits / head.value.size(0));
  at::Tensor loss = x.new_zeros({}, at::kDouble);
  for (int64_t first = 0; first < x.size(0); first += chunk_rows) {
    const auto chunk = [&](const at::Tensor& rows) { return rows.slice(0, first, first + chunk_rows); };
    const at::Tensor logits = product(chunk(x), head.value.t());
    loss.add_(cross_entropy(logits, chunk(labels), dx.defined() ? std::optional<float>(scale) : std::nullopt),
              scale);
    if (!dx.defined()) continue;
    chunk(dx).copy_(product(logits, head.value));
    add_weight_gradient(head, logits, chunk(x));
  }
  return loss;
}

}  // namespace

at::Tensor head_loss(const at::Tensor& x, const Weight& head, const at::Tensor& labels, double scale,
                     int64_t most_logits) {
  const at::Tensor dx = at::GradMode::is_enabled() ? x.new_empty(x.sizes()) : at::Tensor();
  return with_backward(run_chunks(x, head, labels, scale, most_logits, dx), x,
                       [dx](const at::Tensor&) { return std::vector{dx}; });
}

}  // namespace strain::ops
