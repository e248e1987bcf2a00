// Differentiable layers over contiguous [rows, width] matrices. Each is one fused kernel; if that kernel is
// switched off, its definition in plain.h runs instead. On a GPU, a norm with no offset is always ATen's.
// Weights may be padded, but inputs and results have their true widths.
#pragma once

#include "trainer/kernels/activation.h"
#include "trainer/kernels/random.h"
#include "trainer/ops/recomputing.h"
#include "trainer/ops/weight.h"

namespace strain::ops {

// Returns the table's rows at `ids`, as `type`. The table's gradient must accumulate, and its `padding` row
// gets none.
at::Tensor embed(const Weight& table, const at::Tensor& ids, at::ScalarType type,
                 std::optional<int64_t> padding = {});

// Returns x transpose(weight) + bias, plus the term of the layer's adapter.
at::Tensor linear(const at::Tensor& x, const Linear& layer);

// Multiplies the normalized rows by `offset` + weight, which it sums in fp32. An empty weight scales nothing.
at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon, float offset = 0);

at::Tensor layer_norm(const at::Tensor& x, const Weight& weight, const Weight& bias, float epsilon);

// Applies RoPE to the first `heads` heads of each row. `cos_sin` is fp32 [2, rows, rotated width / 2]: the
// cosines, then the sines. It gets no gradient. If a head is wider than that, the rest of it stays as it is.
at::Tensor rotate(const at::Tensor& x, const at::Tensor& cos_sin, int64_t heads,
                  std::optional<int64_t> head_width = {});

// Returns residual + dropout(x). `residual` may be undefined. The dropout's keys must outlive the backward
// pass. x may be a placeholder if there is a residual, and the result then means nothing either.
at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual = {});

// Returns dropout(activation(x)).
at::Tensor activate(const at::Tensor& x, Activation activation, const Dropout& dropout);

// Returns linear(activate(x)), and saves only x for the backward pass. Unlike in the other ops, x must
// already have the weight's padding, in each half if the activation is gated.
at::Tensor activate_linear(const at::Tensor& x, Activation activation, const Dropout& dropout,
                           const Linear& layer, Recomputing recomputing = Recomputing::kNo);

// Large enough that adding up the weights' gradients over the tiles costs a GPU little beside the GEMMs.
inline constexpr int64_t kFeedForwardTileRows = 16384;

// A feed-forward layer: it concatenates the outputs of the `up` layers, applies the activation and dropout,
// and then `down`. The intermediate values keep their padding, so an odd size costs no copy. That padding
// stays zero because every activation maps zero to zero.
//
// Without gradients and when it is recomputed, it takes at most `tile_rows` rows at a time and keeps only x.
at::Tensor feed_forward(at::Tensor x, const std::vector<Linear>& up, Activation activation,
                        const Dropout& dropout, const Linear& down,
                        Recomputing recomputing = Recomputing::kNo, int64_t tile_rows = kFeedForwardTileRows);

}  // namespace strain::ops
