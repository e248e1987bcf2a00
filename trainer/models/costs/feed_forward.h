#pragma once

#include "trainer/kernels/activation.h"
#include "trainer/models/costs/part_cost.h"
#include "trainer/ops/layers.h"

namespace strain {

// The cost of ops::feed_forward. `width` is the hidden size, and `hidden` the intermediate size.
inline PartCost feed_forward_cost(int64_t width, int64_t hidden, Activation activation) {
  const int64_t inputs = activation.gated ? 2 : 1;
  // Only the activation's input is saved. The backward pass adds the gradients of that input and of the
  // activation's output.
  const auto memory = [=](const PassSizes& pass) {
    const bool is_tiled = !pass.keeps_layer && pass.tokens.count > ops::kFeedForwardTileRows;
    const double rows = is_tiled ? ops::kFeedForwardTileRows : pass.tokens.count;
    const double bytes = pass.tensor(rows, to_real(hidden));
    const Footprint once{to_real(inputs) * bytes,
                         to_real(pass.trains() ? inputs + 1 : 1) * bytes +
                             pass.layer_product(rows, pass.width, to_real(inputs * hidden))};
    if (!is_tiled) return once;
    // Tiles fill a whole result, and sum the matrices' gradients in fp32.
    const double sums = pass.trains_matrices ? to_real((inputs + 1) * width * hidden) * kFp32Bytes : 0;
    return Footprint{0, once.peak() + pass.per_token(pass.width) + sums};
  };
  return {.memory = memory, .matrix_numel = (inputs + 1) * width * hidden};
}

}  // namespace strain
