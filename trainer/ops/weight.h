#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace strain {

// A parameter as an op sees it. It is no leaf of autograd's graph: an op's backward pass puts the gradient
// straight into `grad`, a view of the buffer that the ranks then reduce.
struct Weight {
  // How a dimension is made up: the length of a tensor, then that of the zeros after it, and so
  // on for each tensor of a stack. It is empty where the dimension has no padding.
  using Lengths = std::vector<int64_t>;

  // Both include the padding that aligns a GPU's GEMMs. An op must leave the padding's gradient zero.
  at::Tensor value;
  at::Tensor grad;  // undefined outside training, and for a frozen weight
  // Several uses add up in `grad`, which is then fp32. Otherwise it is zero before its one use.
  bool sums = false;
  Lengths rows, columns;

  // For a matrix that is stored as [in, out].
  Weight transposed() const { return {value.t(), grad.defined() ? grad.t() : grad, sums, columns, rows}; }

  // Views with the true shape, of a weight that is not a stack.
  Weight unpadded() const;
};

}  // namespace strain
