// The linear layers of layers.h.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include "trainer/ops/adapter.h"
#include "trainer/ops/autograd.h"
#include "trainer/ops/elementwise.h"
#include "trainer/ops/four_bit_matrix.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/padding.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/product.h"
#include "trainer/ops/tiled_feed_forward.h"

namespace strain::ops {
namespace {

// Returns the layer's padded matrix, as [out, in]. Each GEMM asks for it anew, and none keeps it.
at::Tensor matrix_of(const Linear& layer) {
  return layer.weight.four_bit ? layer.weight.four_bit->dequantized() : layer.weight.value;
}

int64_t padded_outputs(const Linear& layer) {
  return layer.weight.four_bit ? layer.weight.four_bit->stack.total_rows() : layer.weight.value.size(0);
}

bool trains(const Linear& layer) {
  return layer.weight.grad.defined() || layer.bias.grad.defined() ||
         (layer.adapter && layer.adapter->a.grad.defined());
}

// If nothing before this layer trains, x has no gradient, and the backward pass ends here.
at::Tensor with_layer_backward(const at::Tensor& y, const at::Tensor& x, const Linear& layer,
                               Backward backward) {
  if (x.requires_grad()) return with_backward(y, x, std::move(backward));
  return trains(layer) ? with_backward(y, {}, std::move(backward)) : y;
}

at::Tensor input_gradient(const Linear& layer, const at::Tensor& dy, const at::Tensor& dlow_rank) {
  at::Tensor dx = product(dy, matrix_of(layer));
  if (layer.adapter) add_input_gradient(*layer.adapter, dlow_rank, dx);
  return dx;
}

// Both x and the result have the weight's padding.
at::Tensor padded_linear(const at::Tensor& x, const Linear& layer) {
  const at::Tensor y = product(x, matrix_of(layer).t(), layer.bias.value);
  const at::Tensor input = layer.adapter ? adapter_input(*layer.adapter, x) : at::Tensor();
  const at::Tensor low_rank = layer.adapter ? add_adapter_output(*layer.adapter, input, y) : at::Tensor();
  // Only the matrix's own gradient needs x, so a frozen layer lets it go.
  const at::Tensor saved = layer.weight.grad.defined() ? x : at::Tensor();
  const bool needs_dx = x.requires_grad();
  return with_layer_backward(y, x, layer, [=](const at::Tensor& dy) {
    add_weight_gradient(layer.weight, dy, saved);
    add_bias_gradient(layer.bias, dy);
    at::Tensor dlow_rank;
    if (layer.adapter) {
      dlow_rank = backward_through_b(*layer.adapter, low_rank, dy);
      add_weight_gradient(layer.adapter->a, dlow_rank, input);
    }
    return std::vector{needs_dx ? input_gradient(layer, dy, dlow_rank) : at::Tensor()};
  });
}

at::Tensor side_by_side(const at::Tensor& x, const std::vector<Linear>& layers) {
  std::vector<at::Tensor> parts;
  parts.reserve(layers.size());
  for (const Linear& layer : layers) parts.push_back(padded_linear(x, layer));
  return parts.size() == 1 ? parts.front() : at::cat(parts, 1);
}

}  // namespace

at::Tensor linear(const at::Tensor& x, const Linear& layer) {
  return unpad_output(padded_linear(pad_input(x, layer.weight), layer), layer.weight);
}

at::Tensor activate_linear(const at::Tensor& x, Activation activation, const Dropout& dropout,
                           const Linear& layer, Recomputing recomputing) {
  if (!is_fused(Kernel::kActivation))
    return unpad_output(padded_linear(plain::activate(x, activation, dropout), layer), layer.weight);
  at::Tensor y, low_rank;
  if (recomputing == Recomputing::kWithoutResult) {
    y = placeholder(x, padded_outputs(layer));
    if (layer.adapter)
      low_rank =
          low_rank_of(*layer.adapter, into_adapter_input(*layer.adapter, activated(x, activation, dropout)));
  } else {
    const at::Tensor hidden = activated(x, activation, dropout);
    y = product(hidden, matrix_of(layer).t(), layer.bias.value);
    if (layer.adapter)
      low_rank = add_adapter_output(*layer.adapter, into_adapter_input(*layer.adapter, hidden), y);
  }
  const auto backward = [=](const at::Tensor& dy) {
    const at::Tensor dlow_rank =
        layer.adapter ? backward_through_b(*layer.adapter, low_rank, dy) : at::Tensor();
    at::Tensor hidden, dx;
    if (x.requires_grad()) {
      // The kernel reads the gradient of the linear layer's input, and writes that input over it.
      hidden = input_gradient(layer, dy, dlow_rank);
      dx = activated_backward(x, activation, dropout, hidden, trains(layer) ? hidden : at::Tensor());
    } else {
      hidden = activated(x, activation, dropout);
    }
    add_weight_gradient(layer.weight, dy, hidden);
    add_bias_gradient(layer.bias, dy);
    if (layer.adapter)
      add_weight_gradient(layer.adapter->a, dlow_rank, into_adapter_input(*layer.adapter, hidden));
    return std::vector{dx};
  };
  return unpad_output(with_layer_backward(y, x, layer, backward), layer.weight);
}

at::Tensor feed_forward(at::Tensor x, const std::vector<Linear>& up, Activation activation,
                        const Dropout& dropout, const Linear& down, Recomputing recomputing,
                        int64_t tile_rows) {
  if (x.size(0) > tile_rows && (recomputing != Recomputing::kNo || !at::GradMode::is_enabled()))
    return tiled_feed_forward(x, {up, activation, dropout, down}, recomputing, tile_rows);
  x = side_by_side(pad_input(x, up.front().weight), up);  // outside training, this frees the input
  // A single tensor that holds both halves of a gated layer has no padding between them.
  if (activation.gated && up.size() == 1 && up.front().weight.rows.size() <= 2 &&
      !down.weight.columns.empty()) {
    const std::vector<at::Tensor> halves = unpad_output(x, up.front().weight).chunk(2, 1);
    x = at::cat({pad_input(halves[0], down.weight), pad_input(halves[1], down.weight)}, 1);
  }
  return activate_linear(x, activation, dropout, down, recomputing);
}

}  // namespace strain::ops
