#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace strain {

// A parameter as an op sees it. It is not a leaf of the autograd graph. Instead, an op's backward pass writes
// the gradient straight into `grad`, which is a view of the buffer that the ranks reduce.
struct Weight {
  // The layout of one dimension: a tensor's length, then the length of the zeros after it, and so on for each
  // stacked tensor. It is empty if the dimension has no padding.
  using Lengths = std::vector<int64_t>;

  // Both tensors include the padding that aligns a GPU's GEMMs. An op must leave the padding's gradient zero.
  at::Tensor value;
  at::Tensor grad;  // undefined outside training, and for a frozen weight
  // If this is set, `grad` is fp32 and each use adds to it. Otherwise it is zero before the weight's one use.
  bool accumulates = false;
  Lengths rows, columns;

  Weight transposed() const {
    return {value.t(), grad.defined() ? grad.t() : grad, accumulates, columns, rows};
  }

  // Returns views without the padding. The weight must be a single tensor, not a stack.
  Weight unpadded() const;
};

namespace ops {

// A linear layer. Families pass it whole from Weights::linear() to an op, and never look inside.
struct Linear {
  Weight weight;  // [out, in]
  Weight bias;    // [out], or undefined

  // For a layer whose matrix is stored as [in, out], as GPT-2's are.
  Linear transposed() const { return {weight.transposed(), bias}; }
};

}  // namespace ops
}  // namespace strain
