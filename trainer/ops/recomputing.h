// A layer that runs again for its backward pass need not compute what that pass does not read.
#pragma once

#include <ATen/core/Tensor.h>

namespace strain::ops {

// Tells an op why it runs.
enum class Recomputing {
  kNo,
  kWithResult,    // its backward pass follows at once, and a later op's backward pass reads its result
  kWithoutResult  // its backward pass follows at once, and it may return a placeholder
};

// Returns a matrix that stands for a result in the autograd graph. It has the shape, but no memory and no
// meaningful values. ATen's operators and dropout_add() take it; our other ops do not.
inline at::Tensor placeholder(const at::Tensor& like, int64_t columns) {
  return like.new_empty_strided({like.size(0), columns}, {0, 0});
}

inline bool is_placeholder(const at::Tensor& x) {
  return x.dim() == 2 && x.stride(0) == 0 && x.stride(1) == 0;
}

}  // namespace strain::ops
