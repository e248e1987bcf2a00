// Each struct here holds the arguments of one row-wise kernel, and both the CPU and the GPU code accept it.
// Matrices are dense and row-major, and every pointer refers to memory on the device that runs the kernel.
#pragma once

#include <variant>

#include "runtime/dtype.h"
#include "trainer/kernels/activation.h"
#include "trainer/kernels/expert_activation.h"
#include "trainer/kernels/random.h"

namespace strain {

// The shape of a kernel's matrices, and the element type of every array that is passed as void*.
struct Rows {
  int64_t count, width;
  DType dtype;
};

// Computes y = residual + dropout(x). `residual` may be null, and the kernel then also serves as dropout's
// backward pass.
struct DropoutAdd {
  Rows rows;
  const void *x, *residual;
  Dropout dropout;
  void* y;
};

// Computes y = dropout(activation(x)). `rows` is the shape of y; with a gated activation, x is twice as wide.
// If dy is given, the kernel also writes dx, and y may then be null or alias dy.
struct Activate {
  Rows rows;
  const void* x;
  Activation activation;
  Dropout dropout;
  void* y;
  const void* dy = nullptr;
  void* dx = nullptr;
};

// Applies RoPE. In each of a row's first `heads` heads, the pair of elements (i, i + half) is rotated by the
// row's i-th angle. The rest of the row is copied unchanged.
struct Rotate {
  Rows rows;
  const void* x;
  int64_t heads, half;
  const float *cosines, *sines;  // [rows, half]
  bool backward;
  void* y;
  int64_t unrotated = 0;  // the elements of each head that follow its pairs
};

// Computes each row's cross-entropy loss. With `differentiates`, the kernel also overwrites the logits with
// the loss's gradient times `gradient_scale`, so that no second buffer of that size is needed.
struct CrossEntropy {
  Rows rows;
  void* logits;
  int64_t stride;  // the logits' row stride; the padding between rows may be overwritten with zeros
  const int64_t* labels;
  bool differentiates;
  float gradient_scale;
  double* losses;
  float soft_cap = 0;  // unless it is 0, each logit z counts as soft_cap x tanh(z / soft_cap)
};

// Computes y = weight * activation(x + the expert's bias), with a row for each choice of an expert by a
// token. `rows` is the shape of y. If dy is given, the kernel also writes dx and dweights; dx may then alias
// x, and y may alias dy.
struct GateExperts {
  Rows rows;
  const void* x;
  ExpertActivation activation;
  const int64_t* choices;  // each row's index in `experts`, `weights` and `dweights`
  const int64_t* experts;
  const float* weights;
  const void* bias;  // [experts, 2 * width], or null
  void* y;
  const void* dy = nullptr;
  void* dx = nullptr;
  float* dweights = nullptr;
};

// Each row of y is the sum of `terms` rows of x. They are added in a fixed order, in fp32.
struct SumRows {
  Rows rows;
  const void* x;
  const int64_t* sources;  // [rows, terms]
  int64_t terms;
  void* y;
};

using RowKernel = std::variant<DropoutAdd, Activate, Rotate, CrossEntropy, GateExperts, SumRows>;

}  // namespace strain
