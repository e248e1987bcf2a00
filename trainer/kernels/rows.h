// The kernels that work row by row, as data: the CPU and a GPU run the same descriptions. Matrices are dense
// and row-major, and every pointer is to memory of the device that runs the kernel.
#pragma once

#include <variant>

#include "runtime/dtype.h"
#include "trainer/kernels/activation.h"
#include "trainer/kernels/random.h"

namespace strain {

// The shape of a kernel's matrices, and the type of every array that is given as void*.
struct Rows {
  int64_t count, width;
  DType dtype;
};

// y = residual + dropout(x). `residual` may be null; that also makes it the backward pass.
struct DropoutAdd {
  Rows rows;
  const void *x, *residual;
  Dropout dropout;
  void* y;
};

// y = dropout(activation(x)). `rows` is the shape of y; a gated x is twice as wide. Given dy, it also writes
// dx; y may then be null, or the memory of dy.
struct Activate {
  Rows rows;
  const void* x;
  Activation activation;
  Dropout dropout;
  void* y;
  const void* dy = nullptr;
  void* dx = nullptr;
};

// Rotary positions: in each of a row's first `heads` heads, elements i and i + half turn by the row's angle
// i. The rest of the row is copied.
struct Rotate {
  Rows rows;
  const void* x;
  int64_t heads, half;
  const float *cosines, *sines;  // [rows, half]
  bool backward;
  void* y;
};

// Each row's cross-entropy. To differentiate is to overwrite the logits with its gradient times the scale.
struct CrossEntropy {
  Rows rows;
  void* logits;
  int64_t stride;  // of the logits' rows; what lies between them may be overwritten, but only with zeros
  const int64_t* labels;
  bool differentiates;
  float gradient_scale;
  double* losses;
};

using RowKernel = std::variant<DropoutAdd, Activate, Rotate, CrossEntropy>;

}  // namespace strain
