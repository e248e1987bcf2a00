// Ops whose backward pass takes several gradients at once, so that one kernel can combine them. As with
// with_backward(), the outputs were computed outside autograd, and `backward` must not hold them as returned.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace strain::ops {

// Returns the gradient of each input. The gradients that it takes need not be contiguous.
using BackwardOfSeveral = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>& gradients)>;

// `backward` gets a gradient for each output, which is undefined if the output was not used.
std::vector<at::Tensor> with_backward_of_several(std::vector<at::Tensor> outputs, at::TensorList inputs,
                                                 BackwardOfSeveral backward);

// The output is a matrix whose columns form parts of these widths, and `backward` gets a gradient for each.
at::Tensor with_backward_of_parts(const at::Tensor& output, const std::vector<int64_t>& widths,
                                  const at::Tensor& input, BackwardOfSeveral backward);

// Returns views of a matrix's columns. If with_backward_of_parts() returned the matrix with these widths,
// their gradients reach that op as they are. Otherwise autograd first copies them into one matrix.
std::vector<at::Tensor> split_columns(const at::Tensor& matrix, const std::vector<int64_t>& widths);

}  // namespace strain::ops
