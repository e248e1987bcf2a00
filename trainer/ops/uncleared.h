// Saves clearing the gradient of a matrix, which its first GEMM can overwrite instead.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace strain::ops {

// Runs `write` as if these contiguous gradients were zero. In fact each keeps its old values until an op on
// this thread calls one of the functions below, and is cleared at the end if none did. So every op that
// writes the gradient of a matrix must call one of them first.
void with_uncleared(std::vector<at::Tensor> gradients, const std::function<void()>& write);

// Returns true if the gradient still has old values, which the caller must then overwrite. Otherwise it can
// be added to.
[[nodiscard]] bool must_overwrite(const at::Tensor& gradient);

// Makes the gradient ready to be added to. It may be any view of a matrix.
void prepare_to_add(const at::Tensor& gradient);

void overwrite_gradient(const at::Tensor& gradient, const at::Tensor& values);

}  // namespace strain::ops
