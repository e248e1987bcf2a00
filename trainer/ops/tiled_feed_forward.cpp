#include "trainer/ops/tiled_feed_forward.h"

#include <ATen/core/grad_mode.h>

#include "trainer/ops/autograd.h"
#include "trainer/ops/uncleared.h"

namespace strain::ops {
namespace {

template <class Visit>
void for_each_linear(FeedForwardLayer& layer, const Visit& visit) {
  for (Linear& up : layer.up) visit(up);
  visit(layer.down);
}

// Calls visit(first, count) for tiles of nearly equal sizes, so that the last one is never a sliver.
template <class Visit>
void for_each_row_tile(int64_t rows, int64_t most, const Visit& visit) {
  const int64_t tiles = (rows + most - 1) / most, each = (rows + tiles - 1) / tiles;
  for (int64_t first = 0; first < rows; first += each) visit(first, std::min(each, rows - first));
}

at::Tensor feed_tile(const at::Tensor& rows, int64_t first, FeedForwardLayer layer, Recomputing recomputing) {
  for_each_linear(layer, [&](Linear& each) {
    if (each.adapter) each.adapter->dropout = each.adapter->dropout.from_row(first);
  });
  return feed_forward(rows, layer.up, layer.activation, layer.dropout.from_row(first), layer.down,
                      recomputing, rows.size(0));
}

struct GradientSum {
  at::Tensor gradient, sum;
};

// Gives an fp32 sum to each weight whose gradient a second use would overwrite.
std::vector<GradientSum> redirect_gradients(FeedForwardLayer& layer) {
  std::vector<GradientSum> sums;
  const auto redirect = [&](Weight& weight) {
    if (!weight.grad.defined() || weight.accumulates) return;
    const at::Tensor gradient = weight.grad;
    weight.grad = gradient.new_empty_strided(gradient.sizes(), gradient.strides(), at::kFloat).zero_();
    weight.accumulates = true;
    sums.push_back({gradient, weight.grad});
  };
  for_each_linear(layer, [&](Linear& each) {
    redirect(each.weight);
    redirect(each.bias);
    if (!each.adapter) return;
    redirect(each.adapter->a);
    redirect(each.adapter->b);
  });
  return sums;
}

at::Tensor backward_in_tiles(const at::Tensor& x, FeedForwardLayer layer, const at::Tensor& dy,
                             int64_t tile_rows) {
  const std::vector<GradientSum> sums = redirect_gradients(layer);
  at::Tensor dx = x.requires_grad() ? x.new_empty(x.sizes()) : at::Tensor();
  for_each_row_tile(x.size(0), tile_rows, [&](int64_t first, int64_t count) {
    const at::AutoGradMode with_gradients(true);
    const at::Tensor rows = x.detach().narrow(0, first, count).requires_grad_(dx.defined());
    const at::Tensor y = feed_tile(rows, first, layer, Recomputing::kWithoutResult);
    if (y.requires_grad()) run_backward(y, dy.narrow(0, first, count), {});
    if (dx.defined()) dx.narrow(0, first, count).copy_(rows.grad());
  });
  for (const auto& [gradient, sum] : sums) overwrite_gradient(gradient, sum);
  return dx;
}

}  // namespace

at::Tensor tiled_feed_forward(const at::Tensor& x, const FeedForwardLayer& layer, Recomputing recomputing,
                              int64_t tile_rows) {
  const bool has_result = recomputing != Recomputing::kWithoutResult;
  const at::Tensor y = has_result ? x.new_empty(x.sizes()) : placeholder(x, x.size(1));
  if (has_result) {
    const at::NoGradGuard no_grad;
    for_each_row_tile(x.size(0), tile_rows, [&](int64_t first, int64_t count) {
      y.narrow(0, first, count).copy_(feed_tile(x.narrow(0, first, count), first, layer, Recomputing::kNo));
    });
  }
  return with_backward(
      y, x.requires_grad() ? at::TensorList(x) : at::TensorList(),
      [=](const at::Tensor& dy) { return std::vector{backward_in_tiles(x, layer, dy, tile_rows)}; });
}

}  // namespace strain::ops
