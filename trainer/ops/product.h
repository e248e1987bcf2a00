// Matrix products, outside autograd. Sums inside a product are fp32 whatever its operands are. On a GPU,
// cuBLAS may split a long sum and round its parts to a 16-bit result's type, as LibTorch allows by default.
#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

// `bias`, if defined, is added to each row.
at::Tensor product(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias = {});

// The same into `out`, whose rows may have gaps between them on a GPU.
void write_product(at::Tensor out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias = {});

// Adds transpose(dy) x to the weight's gradient.
void add_weight_gradient(const Weight& weight, const at::Tensor& dy, const at::Tensor& x);

// Adds the sum of dy's rows to the gradient, if the bias has one.
void add_bias_gradient(const Weight& bias, const at::Tensor& dy);

// An estimate of what a product of [rows, depth] and [depth, columns] takes on the CPU, besides those and its
// result.
double product_scratch_bytes(double rows, double depth, double columns, at::ScalarType type);

// Whether bf16 operands on the CPU are widened to fp32, as fp16 ones always are. It starts true on a
// processor without bf16 instructions, where that is about three times faster; the result is the same but for
// the order of sums.
void widen_bf16_products(bool widen);

}  // namespace strain::ops
