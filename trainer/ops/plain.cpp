#include "trainer/ops/plain.h"

#include <ATen/Context.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/silu.h>

#include <limits>

#include "trainer/ops/autograd.h"

namespace strain::ops::plain {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

// A block that is computed again for its backward pass must draw the same masks.
void seed(const Dropout& dropout, at::Device device) {
  if (dropout.rate == 0) return;
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(dropout.key(0));
}

// From [rows, width] to [sequences, heads, longest, head width].
at::Tensor to_grid(const at::Tensor& rows, const Sequences& sequences, int64_t heads) {
  const at::Tensor cells =
      sequences.row_of_cell.defined() ? rows.index_select(0, sequences.row_of_cell) : rows;
  return cells.reshape({sequences.count(), sequences.longest, heads, -1}).transpose(1, 2);
}

at::Tensor to_rows(const at::Tensor& grid, const Sequences& sequences) {
  const at::Tensor cells = grid.transpose(1, 2).reshape({sequences.count() * sequences.longest, -1});
  return sequences.cell_of_row.defined() ? cells.index_select(0, sequences.cell_of_row) : cells;
}

// What is added to the scores, in a shape that broadcasts to theirs; nothing where that is nothing.
std::optional<at::Tensor> score_offsets(const AttentionInputs& inputs, const AttentionShape& shape) {
  const int64_t queries = shape.queries->longest, keys = shape.keys->longest;
  // Padding comes last, so a causal mask hides it too.
  const bool hide_padding = shape.keys->is_padding.defined() && !shape.causal;
  if (!inputs.bias.defined() && !shape.causal && !hide_padding) return std::nullopt;

  at::Tensor offsets;
  if (inputs.bias.defined()) {
    // Each query's row is a window of the table, one place further left than the row before.
    const at::Tensor windows =
        inputs.bias.unfold(1, keys, 1).narrow(1, inputs.bias.size(1) / 2 - keys + 1, queries);
    offsets = windows.flip(1).to(inputs.queries.scalar_type()).unsqueeze(0);
  } else {
    offsets = inputs.queries.new_zeros({1, 1, 1, keys});
  }
  if (shape.causal) {
    offsets = offsets.add(offsets.new_full({queries, keys}, kMinusInfinity).triu_(keys - queries + 1));
  }
  if (hide_padding) offsets = offsets.masked_fill(shape.keys->is_padding, kMinusInfinity);
  return offsets.contiguous();
}

}  // namespace

at::Tensor rms_norm(const at::Tensor& x, const Weight& weight, float epsilon) {
  return at::rms_norm(x, {x.size(1)}, tracked(weight), epsilon);
}

at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual) {
  seed(dropout, x.device());
  const at::Tensor dropped = at::dropout(x, dropout.rate, /*train=*/true);
  return residual.defined() ? residual.add(dropped) : dropped;
}

at::Tensor activate(const at::Tensor& x, Activation activation, const Dropout& dropout) {
  const std::vector<at::Tensor> parts = activation.gated ? x.chunk(2, 1) : std::vector{x};
  const at::Tensor y = activation.function == Activation::kRelu       ? parts[0].relu()
                       : activation.function == Activation::kGeluTanh ? at::gelu(parts[0], "tanh")
                                                                      : at::silu(parts[0]);
  return dropout_add(activation.gated ? y.mul(parts[1]) : y, dropout);
}

at::Tensor attention(const AttentionInputs& inputs, const AttentionShape& shape) {
  const std::vector<at::Tensor> parts = inputs.split();
  seed(shape.dropout, inputs.queries.device());
  const at::Tensor grid = at::scaled_dot_product_attention(
      to_grid(parts[0], *shape.queries, shape.heads), to_grid(parts[1], *shape.keys, shape.heads),
      to_grid(parts[2], *shape.keys, shape.heads), score_offsets(inputs, shape), shape.dropout.rate,
      /*is_causal=*/false, /*scale=*/1.0);
  return to_rows(grid, *shape.queries);
}

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                         std::optional<float> gradient_scale) {
  const at::Tensor columns = labels.unsqueeze(1);
  const at::Tensor log_probabilities = logits.log_softmax(1, at::kFloat);
  const at::Tensor of_labels = log_probabilities.gather(1, columns);
  if (gradient_scale) {
    logits.copy_(log_probabilities.exp_().scatter_(1, columns, of_labels.expm1()).mul_(*gradient_scale));
  }
  return of_labels.sum(at::kDouble).neg_();
}

}  // namespace strain::ops::plain
