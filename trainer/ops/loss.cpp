#include "trainer/ops/loss.h"

#include <ATen/core/grad_mode.h>

#include "trainer/ops/dispatch.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/padding.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/product.h"

namespace strain::ops {
namespace {

// On a GPU, each row of logits starts at a multiple of this, and so at the start of a cache line.
constexpr int64_t kAlignedLogits = 64;

void cross_entropy(const Head& head, const at::Tensor& logits, const at::Tensor& labels,
                   std::optional<float> gradient_scale, const at::Tensor& losses) {
  if (!is_fused(Kernel::kLoss)) {
    losses.copy_(plain::cross_entropy(logits, labels, gradient_scale, head.soft_cap));
    return;
  }
  run_on_device_of(logits,
                   CrossEntropy{.rows = {logits.size(0), logits.size(1), dtype_of(logits.scalar_type())},
                                .logits = logits.data_ptr(),
                                .stride = logits.stride(0),
                                .labels = labels.const_data_ptr<int64_t>(),
                                .differentiates = gradient_scale.has_value(),
                                .gradient_scale = gradient_scale.value_or(0),
                                .losses = losses.data_ptr<double>(),
                                .soft_cap = head.soft_cap});
}

// Calls use(logits, padded, chunk) for each chunk of rows. `padded` is the logits followed by a column of
// zeros for each row of the head's padding, and chunk(t) returns this chunk's rows of any tensor t.
template <class Use>
void for_each_chunk(const at::Tensor& x, const Linear& head, std::optional<int64_t> chunk_rows,
                    const Use& use) {
  const at::NoGradGuard no_grad;
  const int64_t vocabulary = head.weight.unpadded().value.size(0), columns = head.weight.value.size(0);
  const int64_t most = std::min(chunk_rows.value_or(head_chunk_rows(vocabulary, x.size(1))), x.size(0));
  const int64_t alignment = x.is_cpu() ? 1 : kAlignedLogits;
  const at::Tensor buffer = x.new_empty({most, (columns + alignment - 1) / alignment * alignment});
  for (int64_t first = 0; first < x.size(0); first += most) {
    const auto chunk = [&](const at::Tensor& rows) { return rows.slice(0, first, first + most); };
    const at::Tensor padded = buffer.slice(0, 0, x.size(0) - first).narrow(1, 0, columns);
    write_product(padded, chunk(x), head.weight.value.t(), head.bias.value);
    use(padded.narrow(1, 0, vocabulary), padded, chunk);
  }
}

// Takes the gradient of a chunk's padded logits on to the chunk's input and to the head.
void backward_through_head(const Linear& head, const at::Tensor& x, const at::Tensor& dlogits,
                           const at::Tensor& dx) {
  write_product(dx, dlogits, head.weight.value);
  add_weight_gradient(head.weight, dlogits, x);
  add_bias_gradient(head.bias, dlogits);
}

std::optional<int64_t> training_chunk_rows(const Linear& head, std::optional<int64_t> given) {
  if (given || head.weight.grad.defined()) return given;
  const at::Tensor matrix = head.weight.unpadded().value;
  return frozen_head_chunk_rows(matrix.size(0), matrix.size(1));
}

void require_accumulation(const Linear& head) {
  TORCH_CHECK(!head.weight.grad.defined() || head.weight.accumulates,
              "each chunk adds to the head's gradient, so the head must be in a persistent unit");
}

}  // namespace

LossTerm head_loss(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale,
                   std::optional<int64_t> chunk_rows) {
  require_accumulation(head.layer);
  chunk_rows = training_chunk_rows(head.layer, chunk_rows);
  TORCH_CHECK(at::GradMode::is_enabled() || !head.layer.weight.grad.defined(),
              "head_loss adds to the head's gradient, so it cannot be used in a pass without gradients");
  const at::Tensor in = pad_input(x, head.layer.weight);
  const at::Tensor dx = in.new_empty(in.sizes()), losses = x.new_empty({x.size(0)}, at::kDouble);
  for_each_chunk(in, head.layer, chunk_rows,
                 [&](const at::Tensor& logits, const at::Tensor& padded, auto chunk) {
                   cross_entropy(head, logits, chunk(labels), scale, chunk(losses));
                   backward_through_head(head.layer, chunk(in), padded, chunk(dx));
                 });
  return LossTerm(
      with_backward(losses.sum().mul_(scale), in, [dx](const at::Tensor&) { return std::vector{dx}; }));
}

at::Tensor label_log_probabilities(const at::Tensor& x, const Head& head, const at::Tensor& labels,
                                   std::optional<int64_t> chunk_rows) {
  require_accumulation(head.layer);
  chunk_rows = training_chunk_rows(head.layer, chunk_rows);
  const at::Tensor in = pad_input(x, head.layer.weight), losses = x.new_empty({x.size(0)}, at::kDouble);
  for_each_chunk(in, head.layer, chunk_rows, [&](const at::Tensor& logits, const at::Tensor&, auto chunk) {
    cross_entropy(head, logits, chunk(labels), std::nullopt, chunk(losses));
  });
  return with_backward(losses.neg(), in, [=](const at::Tensor& dy) {
    // The kernel has one scale for all rows, so each row's own factor is applied afterwards. In between, this
    // power of two keeps small probabilities from underflowing in fp16.
    constexpr float kKernelScale = 1 << 15;
    const at::Tensor dx = in.new_empty(in.sizes()),
                     factors = dy.div(-kKernelScale).to(at::kFloat).unsqueeze(1);
    for_each_chunk(in, head.layer, chunk_rows,
                   [&](const at::Tensor& logits, const at::Tensor& padded, auto chunk) {
                     cross_entropy(head, logits, chunk(labels), kKernelScale, chunk(losses));
                     logits.mul_(chunk(factors));
                     backward_through_head(head.layer, chunk(in), padded, chunk(dx));
                   });
    return std::vector{dx};
  });
}

at::Tensor head_scores(const at::Tensor& x, const Head& head, const at::Tensor& labels, double scale) {
  const at::Tensor scores = x.new_empty({2, x.size(0)}, at::kDouble);
  const at::Tensor in = pad_input(x, head.layer.weight);
  for_each_chunk(in, head.layer, std::nullopt, [&](const at::Tensor& logits, const at::Tensor&, auto chunk) {
    cross_entropy(head, logits, chunk(labels), std::nullopt, chunk(scores[0]));
    chunk(scores[1]).copy_(logits.argmax(1).eq(chunk(labels)));
  });
  return scores.sum(1).mul_(scale);
}

at::Tensor head_logits(const at::Tensor& x, const Head& head) {
  const at::Tensor logits = linear(x, head.layer);
  return head.soft_cap == 0 ? logits : logits.div(head.soft_cap).tanh().mul(head.soft_cap);
}

}  // namespace strain::ops
