// The row-wise layers of a transformer, each in one pass. Matrices are dense and row-major.
#pragma once

#include <optional>

#include "runtime/dtype.h"
#include "trainer/kernels/activation.h"
#include "trainer/kernels/random.h"

namespace strain::cpu {

// The shape of a kernel's matrices, and the type of every array that is given as void*.
struct Rows {
  int64_t count, width;
  DType dtype;
};

// y = x / sqrt(mean(x^2) + epsilon) * weight. With a bias it is layer norm: x less its mean, and the bias
// added.
struct Norm {
  const void* weight;
  const void* bias;
  float epsilon;
};

void normalize(const Rows& rows, const void* x, const Norm& norm, void* y);

// Overwrites dx and dweight. The bias's gradient is the sum of dy's rows.
void normalize_backward(const Rows& rows, const void* x, const Norm& norm, const void* dy, void* dx,
                        float* dweight);

// Rotary positions: in each of a row's first `heads` heads, elements i and i + half turn by the row's angle
// i.
struct Rotation {
  int64_t heads, half;
  const float *cosines, *sines;  // [rows, half]
  bool backward;
};

// The rest of the row is copied.
void rotate(const Rows& rows, const void* x, const Rotation& rotation, void* y);

// y = residual + dropout(x). `residual` may be null; that also makes it the backward pass.
void dropout_add(const Rows& rows, const void* x, const void* residual, const Dropout& dropout, void* y);

// y = dropout(activation(x)). `rows` is the shape of y; a gated x is twice as wide.
void activate(const Rows& rows, const void* x, Activation activation, const Dropout& dropout, void* y);

void activate_backward(const Rows& rows, const void* x, Activation activation, const Dropout& dropout,
                       const void* dy, void* dx);

// Returns the sum of the rows' cross-entropies. Given a `gradient_scale`, the logits are overwritten
// with that sum's gradient times the scale.
double cross_entropy(const Rows& rows, void* logits, const int64_t* labels,
                     std::optional<float> gradient_scale);

}  // namespace strain::cpu
