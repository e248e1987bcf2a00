// The steps of LoRA's forward and backward pass, outside autograd. All matrices have the layer's padding.
#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

// Returns the layer's input after the adapter's dropout. Without dropout that is x itself.
at::Tensor adapter_input(const Adapter& adapter, const at::Tensor& x);

// Like adapter_input(), but it may overwrite x.
at::Tensor into_adapter_input(const Adapter& adapter, const at::Tensor& x);

// Returns the low-rank activations, scale * A input.
at::Tensor low_rank_of(const Adapter& adapter, const at::Tensor& input);

// Adds the adapter's term to the layer's output y, and returns the low-rank activations.
at::Tensor add_adapter_output(const Adapter& adapter, const at::Tensor& input, const at::Tensor& y);

// Finds B's gradient, and returns the gradient of A input.
at::Tensor backward_through_b(const Adapter& adapter, const at::Tensor& low_rank, const at::Tensor& dy);

// Adds the adapter's term to the gradient of the layer's input. `dlow_rank` is from backward_through_b().
void add_input_gradient(const Adapter& adapter, const at::Tensor& dlow_rank, const at::Tensor& dx);

}  // namespace strain::ops
