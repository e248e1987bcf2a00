#include "trainer/ops/convolution.h"

#include <ATen/core/grad_mode.h>

#include "trainer/kernels/cpu/convolution.h"
#include "trainer/kernels/cuda/delta_net.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/dispatch.h"
#include "trainer/ops/plain_delta.h"

namespace strain::ops {
namespace {

template <class Arguments>
void run_convolution_kernel(const at::Tensor& x, const Arguments& kernel) {
  x.is_cpu() ? cpu::run(kernel) : cuda::run(kernel);
}

// The kernels want each tap's values side by side, as [taps, width].
at::Tensor taps_of(const Weight& weight) { return weight.value.squeeze(1).t().contiguous(); }

at::Tensor convolved(const at::Tensor& x, const at::Tensor& taps, const at::Tensor& positions,
                     bool backward) {
  at::Tensor y = x.new_empty(x.sizes());
  run_convolution_kernel(x, Convolve{rows_of(x), x.data_ptr(), taps.data_ptr(), taps.size(0),
                                     positions.const_data_ptr<int64_t>(), backward, y.data_ptr()});
  return y;
}

void add_tap_gradient(const Weight& weight, const at::Tensor& dy, const at::Tensor& x,
                      const at::Tensor& positions) {
  if (!weight.grad.defined()) return;
  ConvolveTapGradient kernel{rows_of(x), x.data_ptr(), dy.data_ptr(), weight.value.size(2),
                             positions.const_data_ptr<int64_t>()};
  const at::Tensor sums = x.new_empty({kernel.blocks(), kernel.tap_count, x.size(1)}, at::kFloat);
  kernel.sums = sums.data_ptr<float>();
  run_convolution_kernel(x, kernel);
  weight.grad.add_(sums.sum(0).t().unsqueeze(1));
}

}  // namespace

at::Tensor causal_convolution(const at::Tensor& x, const Weight& weight, const Sequences& sequences) {
  if (!is_fused(Kernel::kConvolution)) return plain::causal_convolution(x, weight, sequences);
  const at::Tensor taps = taps_of(weight);
  const at::Tensor& positions = sequences.positions();
  return with_backward(convolved(x, taps, positions, false), x, [=](const at::Tensor& dy) {
    add_tap_gradient(weight, dy, x, positions);
    return std::vector{convolved(dy, taps, positions, true)};
  });
}

void keep_convolution_history(const at::Tensor& x, const Sequences& sequences, const at::Tensor& history) {
  if (history.numel() == 0) return;
  const at::NoGradGuard no_grad;
  std::vector<int64_t> rows;
  for (int64_t i = 0; i < sequences.count(); ++i) {
    for (int64_t lag = history.size(1); lag > 0; --lag)
      rows.push_back(lag <= sequences.length(i) ? sequences.starts()[i + 1] - lag : -1);
  }
  const at::Tensor index = upload(rows, x.device());
  history.flatten(0, 1).copy_(
      x.index_select(0, index.clamp_min(0)).masked_fill_(index.lt(0).unsqueeze(1), 0));
}

at::Tensor convolution_step(const at::Tensor& x, const Weight& weight, const at::Tensor& history) {
  const at::NoGradGuard no_grad;
  if (!is_fused(Kernel::kConvolution)) return plain::convolution_step(x, weight, history);
  const at::Tensor taps = taps_of(weight);
  at::Tensor y = x.new_empty(x.sizes());
  run_convolution_kernel(x, ConvolveStep{rows_of(x), x.data_ptr(), taps.data_ptr(), taps.size(0),
                                         history.data_ptr(), y.data_ptr()});
  return y;
}

}  // namespace strain::ops
