#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <vector>

#include "trainer/kernels/random.h"

namespace strain {

struct FourBitMatrix;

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
  // A linear layer's frozen matrix may have this in place of `value`. It is [out, in] even if `value` is not.
  std::shared_ptr<const FourBitMatrix> four_bit;

  Weight transposed() const {
    return {
        four_bit ? value : value.t(), grad.defined() ? grad.t() : grad, accumulates, columns, rows, four_bit};
  }

  // Returns views without the padding. The weight must be a single tensor, not a stack.
  Weight unpadded() const;
};

namespace ops {

// The LoRA adapters of a linear layer. Each part of the output gains scale * B A dropout(x), with an A and a
// B of its own. The parts share one dropout mask, so that all the A's take a single GEMM.
struct Adapter {
  // A range of the layer's padded outputs.
  struct Part {
    int64_t first, count;
  };

  Weight a;  // [parts * rank, in]
  Weight b;  // [the parts' outputs, rank]
  std::vector<Part> parts;
  float scale = 1;
  Dropout dropout;
};

// A linear layer. Families pass it whole from Weights::linear() to an op, and never look inside.
struct Linear {
  Weight weight;  // [out, in]
  Weight bias;    // [out], or undefined
  std::optional<Adapter> adapter;

  // For a layer whose matrix is stored as [in, out], as GPT-2's are.
  Linear transposed() const { return {weight.transposed(), bias, adapter}; }
};

}  // namespace ops
}  // namespace strain
