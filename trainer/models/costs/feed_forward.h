#pragma once

#include "trainer/kernels/activation.h"
#include "trainer/models/costs/part_cost.h"

namespace strain {

// The cost of ops::feed_forward. `width` is the hidden size, and `hidden` the intermediate size.
inline PartCost feed_forward_cost(int64_t width, int64_t hidden, Activation activation) {
  const int64_t inputs = activation.gated ? 2 : 1;
  // Only the activation's input is saved. The backward pass adds the gradients of that input and of the
  // activation's output.
  const auto memory = [=](const PassSizes& pass) {
    const double bytes = pass.per_token(to_real(hidden));
    return Footprint{to_real(inputs) * bytes,
                     to_real(pass.trains() ? inputs + 1 : 1) * bytes +
                         pass.layer_product(pass.tokens.count, pass.width, to_real(inputs * hidden))};
  };
  return {.memory = memory, .matrix_numel = (inputs + 1) * width * hidden};
}

}  // namespace strain
