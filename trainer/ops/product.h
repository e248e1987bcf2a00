// Matrix products (GEMMs), outside autograd. They accumulate in fp32 whatever the operands' type. On a GPU,
// cuBLAS may split a long sum and round its parts to the 16-bit result type, which LibTorch allows by
// default.
#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

// Returns a times b. `bias`, if defined, is added to each row.
at::Tensor product(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias = {});

// Like product(), but it writes to `out`, whose rows may have gaps between them.
void write_product(at::Tensor out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias = {});

// Writes `scale` times the product to `out`.
void write_scaled_product(at::Tensor out, const at::Tensor& a, const at::Tensor& b, float scale);

// Adds the product to `out`, and rounds only the sum.
void add_product(at::Tensor out, const at::Tensor& a, const at::Tensor& b);

// Adds transpose(dy) x to the weight's gradient.
void add_weight_gradient(const Weight& weight, const at::Tensor& dy, const at::Tensor& x);

// Adds the sum of dy's rows to the gradient, if the bias has one.
void add_bias_gradient(const Weight& bias, const at::Tensor& dy);

// Returns an estimate of the CPU memory that a GEMM of [rows, depth] by [depth, columns] needs, besides its
// operands and its result.
double product_scratch_bytes(double rows, double depth, double columns, at::ScalarType type);

}  // namespace strain::ops
