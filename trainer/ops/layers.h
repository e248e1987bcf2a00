// Differentiable layers over contiguous [rows, width] matrices. Each is one fused kernel, unless that is
// switched off: then it is its definition in plain.h. On a GPU the norms are always ATen's. Weights may be
// padded, but inputs and results have their true widths.
#pragma once

#include "trainer/kernels/activation.h"
#include "trainer/kernels/random.h"
#include "trainer/ops/weight.h"

namespace strain::ops {

// The table's rows at `ids`, as `type`. The table's gradient must be a sum, and its `padding` row gets none.
at::Tensor embed(const Weight& table, const at::Tensor& ids, at::ScalarType type,
                 std::optional<int64_t> padding = {});

// x transpose(weight) + bias, which may be left out.
at::Tensor linear(const at::Tensor& x, const Weight& weight, const Weight& bias = {});

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon);

at::Tensor layer_norm(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon);

// Rotary positions for the first `heads` heads of each row. `turns` is fp32 [2, rows, head width / 2]: the
// cosines, then the sines. It gets no gradient.
at::Tensor rotate(const at::Tensor& x, const at::Tensor& turns, int64_t heads);

// residual + dropout(x), where `residual` may be undefined. The dropout's keys must outlive the backward
// pass.
at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual = {});

// dropout(activation(x))
at::Tensor activate(const at::Tensor& x, Activation activation, const Dropout& dropout);

// linear(activate(x)), which keeps only x for the backward pass. Here x already has the weight's padding, in
// each half if it is gated.
at::Tensor activate_linear(const at::Tensor& x, Activation activation, const Dropout& dropout,
                           const Weight& weight, const Weight& bias = {});

struct Linear {
  Weight weight, bias;  // the bias may be left out
};

// A feed-forward layer: the `inward` layers side by side, the activation with its dropout, and `outward`. The
// hidden width keeps its padding in between, so an odd one costs no copy. That padding stays zero because
// every activation maps zero to zero.
at::Tensor feed_forward(at::Tensor x, const std::vector<Linear>& inward, Activation activation,
                        const Dropout& dropout, const Linear& outward);

}  // namespace strain::ops
