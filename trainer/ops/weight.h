#pragma once

#include <ATen/core/Tensor.h>

namespace strain {

// A parameter as an op sees it. It is no leaf of autograd's graph: an op's backward pass puts the gradient
// straight into `grad`, a view of the buffer that the ranks then reduce.
struct Weight {
  at::Tensor value;
  at::Tensor grad;  // undefined outside training, and for a frozen weight
  // Several uses add up in `grad`, which is then fp32. Otherwise it is zero before its one use.
  bool sums = false;

  // For a matrix that is stored as [in, out].
  Weight transposed() const { return {value.t(), grad.defined() ? grad.t() : grad, sums}; }
};

}  // namespace strain
