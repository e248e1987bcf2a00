// Chooses the experts of each token, and sorts those choices by expert.
#pragma once

#include "trainer/ops/grouped_product.h"

namespace strain::ops {

// A choice is one token's use of one expert. Choice number token * chosen + i is that token's i-th.
struct Routing {
  at::Tensor experts;  // int64 [tokens, chosen]
  // fp32 [tokens, chosen]: the factor of each expert's output. It is differentiable, and the caller may
  // replace it.
  at::Tensor weights;

  // The experts work on matrices with a row for each choice, sorted by expert and then by token.
  at::Tensor choice_of_row, token_of_row, row_of_choice;  // int64 [tokens * chosen]
  Groups groups;                                          // each expert's rows
};

// Takes fp32 [tokens, experts], and gives each token its `chosen` most probable experts. Their weights are
// their probabilities, which are scaled to a sum of 1 if `normalizes` is set. `type` is the one in which the
// experts compute. See Groups for when this waits for the device.
Routing route(const at::Tensor& probabilities, int64_t chosen, bool normalizes, at::ScalarType type);

}  // namespace strain::ops
