#include "trainer/ops/residual_norm.h"

#include "trainer/kernels/cuda/norm.h"
#include "trainer/ops/dispatch.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/several_gradients.h"

namespace strain::ops {
namespace {

// `forward` is the kernel that normalized x, and `passing` is the stream's gradient, which may be undefined.
at::Tensor stream_gradient(const cuda::RmsNorm& forward, const at::Tensor& x, const Weight& weight,
                           const at::Tensor& dy, const at::Tensor& passing) {
  const int64_t teams = teams_for(x.size(0), x.size(1));
  at::Tensor dx = x.new_empty(x.sizes());
  const at::Tensor sums = weight.grad.defined() ? x.new_empty({teams, x.size(1)}, at::kFloat) : at::Tensor();
  cuda::run(cuda::RmsNorm{.rows = forward.rows,
                          .x = x.data_ptr(),
                          .weight = weight.value.data_ptr(),
                          .epsilon = forward.epsilon,
                          .offset = forward.offset,
                          .out = dx.data_ptr(),
                          .dy = dy.data_ptr(),
                          .weight_sums = static_cast<float*>(address(sums)),
                          .teams = teams,
                          .addend = address(passing)});
  if (sums.defined()) weight.grad.add_(sums.sum(0));
  return dx;
}

NormedStream add_and_norm_on_gpu(const at::Tensor& stream, const at::Tensor& update, const Weight& weight,
                                 float epsilon, float offset) {
  const at::Tensor sum = update.defined() ? stream.new_empty(stream.sizes()) : stream.detach();
  const at::Tensor normed = stream.new_empty(stream.sizes());
  const cuda::RmsNorm forward{.rows = rows_of(stream),
                              .x = stream.data_ptr(),
                              .weight = weight.value.data_ptr(),
                              .epsilon = epsilon,
                              .offset = offset,
                              .out = normed.data_ptr(),
                              .addend = address(update),
                              .sum = update.defined() ? sum.data_ptr() : nullptr};
  cuda::run(forward);
  const auto inputs = update.defined() ? std::vector{stream, update} : std::vector{stream};
  const auto backward = [=, count = inputs.size()](const std::vector<at::Tensor>& gradients) {
    const at::Tensor passing = gradients[0].defined() ? gradients[0].contiguous() : at::Tensor();
    if (!gradients[1].defined()) return std::vector(count, passing);
    return std::vector(count, stream_gradient(forward, sum, weight, gradients[1].contiguous(), passing));
  };
  const std::vector<at::Tensor> outputs = with_backward_of_several({sum, normed}, inputs, backward);
  return {outputs[0], outputs[1]};
}

}  // namespace

NormedStream add_and_norm(const at::Tensor& stream, const at::Tensor& update, const Weight& weight,
                          float epsilon, float offset) {
  if (stream.is_cuda() && is_fused(Kernel::kNorm)) {
    TORCH_INTERNAL_ASSERT(!update.defined() ||
                          (update.sizes() == stream.sizes() && update.dtype() == stream.dtype()));
    return add_and_norm_on_gpu(stream.contiguous(), update.defined() ? update.contiguous() : update,
                               weight.unpadded(), epsilon, offset);
  }
  const at::Tensor sum = update.defined() ? stream.add(update) : stream;
  return {sum, rms_norm(sum, weight, epsilon, offset)};
}

}  // namespace strain::ops
