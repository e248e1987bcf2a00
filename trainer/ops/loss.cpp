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

// Calls use(logits, chunk) for as many rows at a time as `most_logits` allows. chunk(t) gives those rows of
// t.
template <class Use>
void for_each_chunk(const at::Tensor& x, const Head& head, int64_t most_logits, const Use& use) {
  const at::NoGradGuard no_grad;
  const int64_t chunk_rows = std::max<int64_t>(1, most_logits / head.weight.value.size(0));
  for (int64_t first = 0; first < x.size(0); first += chunk_rows) {
    const auto chunk = [&](const at::Tensor& rows) { return rows.slice(0, first, first + chunk_rows); };
    use(product(chunk(x), head.weight.value.t(), head.bias.value), chunk);
  }
}

}  // namespace

at::Tensor head_loss(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale,
                     int64_t most_logits) {
  const at::Tensor dx = x.new_empty(x.sizes()), loss = x.new_zeros({}, at::kDouble);
  for_each_chunk(x, head, most_logits, [&](const at::Tensor& logits, const auto& chunk) {
    loss.add_(cross_entropy(logits, chunk(labels), scale), scale);
    chunk(dx).copy_(product(logits, head.weight.value));
    add_weight_gradient(head.weight, logits, chunk(x));
    add_bias_gradient(head.bias, logits);
  });
  return with_backward(loss, x, [dx](const at::Tensor&) { return std::vector{dx}; });
}

at::Tensor head_scores(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale) {
  at::Tensor scores = x.new_zeros({2}, at::kDouble);
  for_each_chunk(x, head, kMostLogits, [&](const at::Tensor& logits, const auto& chunk) {
    scores[0].add_(cross_entropy(logits, chunk(labels), std::nullopt), scale);
    scores[1].add_(logits.argmax(1).eq(chunk(labels)).sum(at::kDouble), scale);
  });
  return scores;
}

}  // namespace strain::ops
