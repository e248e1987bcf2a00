#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <limits>

#include "trainer/ops/autograd.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/private_operators.h"

namespace strain::ops::plain {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

// ATen's fast kernels need a row's length to be a multiple of this.
constexpr int64_t kAlignedColumns = 8;

at::Tensor widened(const at::Tensor& heads, int64_t columns) {
  return at::constant_pad_nd(heads, {0, columns});
}

at::Tensor aligned(const at::Tensor& rows) {
  const int64_t over = rows.size(-1) % kAlignedColumns;
  return over == 0 ? rows : widened(rows, kAlignedColumns - over);
}

// Encodes ALiBi as eight more columns of the queries and keys, so that no [queries, keys] bias is needed.
// Softmax ignores a constant within a row, so adding slope x key position is the same as subtracting slope x
// distance. The position is split into two base-256 digits, which any 16-bit type holds exactly, and the
// slope into three successively smaller parts.
Heads with_slopes(const Heads& in, const at::Tensor& slopes, const AttentionShape& shape) {
  const at::ScalarType type = in.queries.scalar_type();
  const at::Tensor whole = slopes.div(shape.scale), coarse = whole.to(type),
                   middle = whole.sub(coarse).to(type);
  const at::Tensor fine = whole.sub(coarse).sub(middle).to(type);
  const at::Tensor& positions = shape.keys->positions();
  const at::Tensor low = positions.remainder(256), high = positions.sub(low);
  const at::Tensor of_heads = widened(at::stack({coarse, middle, fine, coarse, middle, fine}, 1), 2);
  const at::Tensor of_rows =
      widened(at::stack({high, high, high, low, low, low}, 1).to(type), 2).unsqueeze(1);
  const auto append = [](const at::Tensor& heads, const at::Tensor& more) {
    return at::cat({heads, more.expand({heads.size(0), heads.size(1), kAlignedColumns})}, 2);
  };
  return {append(in.queries, of_heads), append(in.keys, of_rows), widened(in.values, kAlignedColumns)};
}

// Pads packed rows to [sequences, heads, longest, head width].
at::Tensor to_grid(const at::Tensor& rows, const Sequences& sequences) {
  const at::Tensor& row_of_cell = sequences.grid().row_of_cell;
  const at::Tensor cells = row_of_cell.defined() ? rows.index_select(0, row_of_cell) : rows;
  return cells.unflatten(0, {sequences.count(), sequences.longest()}).transpose(1, 2);
}

at::Tensor to_rows(const at::Tensor& grid, const Sequences& sequences) {
  const at::Tensor& cell_of_row = sequences.grid().cell_of_row;
  const at::Tensor cells = grid.transpose(1, 2).flatten(0, 1);
  return cell_of_row.defined() ? cells.index_select(0, cell_of_row) : cells;
}

// Returns a mask that is true where a causal query may not see the key, in a shape that broadcasts to the
// scores. The padding comes last, so this masks it too.
at::Tensor causal_mask(const AttentionShape& shape, at::Device device) {
  const auto places = [&](const Sequences* side) {
    return at::arange(side->longest(), at::device(device).dtype(at::kLong));
  };
  at::Tensor ahead = places(shape.keys).sub(places(shape.queries).view({1, 1, -1, 1}));
  if (shape.keys != shape.queries) {
    std::vector<int64_t> earlier_keys(shape.keys->count());
    for (int64_t i = 0; i < shape.keys->count(); ++i)
      earlier_keys[i] = shape.keys->length(i) - shape.queries->length(i);
    ahead = ahead.sub(upload(earlier_keys, device).view({-1, 1, 1, 1}));
  }
  return shape.window > 0 ? ahead.gt(0).logical_or(ahead.le(-shape.window)) : ahead.gt(0);
}

// Returns an undefined tensor if every query sees every key.
at::Tensor hidden_keys(const AttentionShape& shape, at::Device device) {
  return shape.causal ? causal_mask(shape, device) : shape.keys->grid().is_padding;
}

// Aligns the rows once. ATen would otherwise make an aligned copy in each layer.
at::Tensor with_aligned_rows(const at::Tensor& offsets) {
  return aligned(offsets).contiguous().narrow(3, 0, offsets.size(3));
}

at::Tensor biased_mask(const AttentionInputs& inputs, const AttentionShape& shape) {
  at::Tensor offsets =
      inputs.bias.dim() == 2 ? score_offsets(inputs.bias, shape, inputs.queries.scalar_type()) : inputs.bias;
  if (shape.causal || !shape.keys->grid().is_padding.defined()) return offsets;
  if (!inputs.masked_bias.defined()) return without_padding(offsets, *shape.keys);
  return with_backward(inputs.masked_bias.detach(), offsets,
                       [](const at::Tensor& each) { return std::vector{each.sum(0, /*keepdim=*/true)}; });
}

std::optional<at::Tensor> mask_of(const AttentionInputs& inputs, const AttentionShape& shape) {
  if (inputs.bias.defined()) return biased_mask(inputs, shape);
  const at::Tensor hidden = hidden_keys(shape, inputs.queries.device());
  if (!hidden.defined()) return std::nullopt;
  return inputs.queries.new_zeros(hidden.sizes()).masked_fill_(hidden, kMinusInfinity);
}

at::Tensor padded_attention(const Heads& in, const AttentionInputs& inputs, const AttentionShape& shape) {
  // Only the flash kernel shares keys between heads.
  const auto for_each_head = [&](const at::Tensor& rows) {
    return to_grid(rows.unsqueeze(2).expand({-1, -1, shape.group, -1}).flatten(1, 2), *shape.keys);
  };
  const bool windowed = shape.window > 0 && shape.window < shape.keys->longest();
  const bool triangular = shape.causal && shape.keys == shape.queries && !windowed && !inputs.bias.defined();
  const at::Tensor grid = at::scaled_dot_product_attention(
      to_grid(in.queries, *shape.queries), for_each_head(in.keys), for_each_head(in.values),
      triangular ? std::nullopt : mask_of(inputs, shape), shape.dropout.rate, triangular, shape.scale);
  return to_rows(grid, *shape.queries);
}

AttentionMethod method_of(const Heads& in, const AttentionInputs& inputs, const AttentionShape& shape) {
  return attention_method({.dtype = dtype_of(in.queries.scalar_type()),
                           .head_width = in.queries.size(2),
                           .on_gpu = in.queries.is_cuda(),
                           .has_flash = has_flash_attention(),
                           .is_self_attention = shape.keys == shape.queries,
                           .causal = shape.causal,
                           .has_window = shape.window > 0,
                           .has_bias = inputs.bias.defined(),
                           .has_soft_cap = shape.soft_cap != 0,
                           .has_sinks = inputs.sinks.defined(),
                           .drops = shape.dropout.rate > 0,
                           .longest = shape.keys->longest()});
}

}  // namespace

at::Tensor score_offsets(const at::Tensor& bias, const AttentionShape& shape, at::ScalarType type) {
  const int64_t queries = shape.queries->longest(), keys = shape.keys->longest();
  // Each query's row is a window of the table, one place further left than the row before.
  const at::Tensor windows = bias.unfold(1, keys, 1).narrow(1, bias.size(1) / 2 - keys + 1, queries);
  const at::Tensor offsets = windows.flip(1).to(type).unsqueeze(0);
  return with_aligned_rows(
      shape.causal ? offsets.masked_fill(causal_mask(shape, bias.device()), kMinusInfinity) : offsets);
}

at::Tensor without_padding(const at::Tensor& offsets, const Sequences& keys) {
  const at::Tensor& padding = keys.grid().is_padding;
  return padding.defined() ? with_aligned_rows(offsets.masked_fill(padding, kMinusInfinity)) : offsets;
}

at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape) {
  const std::vector<at::Tensor> parts = inputs.split(shape.group);
  const int64_t width = parts[0].size(1) / shape.heads;
  const auto by_head = [&](const at::Tensor& rows) { return aligned(rows.unflatten(1, {-1, width})); };
  Heads heads{by_head(parts[0]), by_head(parts[1]), by_head(parts[2])};
  if (inputs.slopes.defined()) heads = with_slopes(heads, inputs.slopes, shape);
  heads.bias = inputs.bias;

  seed(shape.dropout, inputs.queries.device());
  const AttentionMethod method = method_of(heads, inputs, shape);
  const at::Tensor out = method == AttentionMethod::kPadded
                             ? padded_attention(heads, inputs, shape)
                             : packed_attention(method, heads, inputs.sinks, shape);
  return (out.size(2) == width ? out : out.narrow(2, 0, width)).flatten(1).contiguous();
}

}  // namespace strain::ops::plain
