#include "trainer/ops/delta_tiles.h"

#include <ATen/ops/index_select.h>
#include <ATen/ops/mul.h>

namespace strain::ops {
namespace {

// Returns contiguous fp32 tiles of the view's shape, but with their padding. `fill` writes the rest.
template <class Fill>
at::Tensor tiles_like(const at::Tensor& view, Fill fill) {
  constexpr int64_t kAlignedFloats = 4;
  std::vector<int64_t> shape = view.sizes().vec();
  shape.back() = (shape.back() + kAlignedFloats - 1) / kAlignedFloats * kAlignedFloats;
  at::Tensor tiles =
      shape.back() == view.size(-1) ? view.new_empty(shape, at::kFloat) : view.new_zeros(shape, at::kFloat);
  at::Tensor unpadded = tiles.narrow(-1, 0, view.size(-1));
  fill(unpadded);
  return tiles;
}

at::Tensor copy_to_tiles(const at::Tensor& view) {
  return tiles_like(view, [&](at::Tensor& to) { to.copy_(view); });
}

void copy_from_tiles(const at::Tensor& tiles, const at::Tensor& view) {
  view.copy_(tiles.narrow(-1, 0, view.size(-1)));
}

at::Tensor by_gate(const at::Tensor& cells) { return cells.unflatten(2, {2, -1}).permute({2, 0, 3, 1}); }

}  // namespace

DeltaTiles::DeltaTiles(const DeltaHeads& heads, const DeltaSlab& slab)
    : heads_(heads), slab_(slab), is_real_(slab.is_real.to(at::kFloat).view({-1, 1, kDeltaChunkRows})) {}

DeltaTiles::Input DeltaTiles::read_input(const at::Tensor& input) const {
  const Input views = split(cells_of(input));
  const at::Tensor repeated = views.queries_keys.unsqueeze(3).expand({-1, -1, -1, heads_.group(), -1, -1});
  return {copy_to_tiles(repeated).flatten(1, 3), copy_to_tiles(views.values).flatten(0, 1)};
}

at::Tensor DeltaTiles::read_gates(const at::Tensor& gates) const {
  const at::Tensor view = by_gate(cells_of(gates));
  return tiles_like(view, [&](at::Tensor& to) { at::mul_out(to, view, is_real_); }).flatten(1, 2);
}

at::Tensor DeltaTiles::read_output(const at::Tensor& output, double scale) const {
  const at::Tensor view = by_value_head(cells_of(output)), factors = is_real_.mul(scale).unsqueeze(3);
  return tiles_like(view, [&](at::Tensor& to) { at::mul_out(to, view, factors); }).flatten(0, 1);
}

void DeltaTiles::write_input(const Input& tiles, const at::Tensor& input) const {
  const at::Tensor cells = new_cells(input);
  const Input views = split(cells);
  const at::Tensor groups = tiles.queries_keys.unflatten(1, {-1, heads_.key_heads, heads_.group()});
  copy_from_tiles(heads_.group() == 1 ? groups.squeeze(3) : groups.sum(3), views.queries_keys);
  copy_from_tiles(tiles.values.unflatten(0, {-1, heads_.value_heads}), views.values);
  write_rows(cells, input);
}

void DeltaTiles::write_gates(const at::Tensor& tiles, const at::Tensor& gates) const {
  const at::Tensor cells = new_cells(gates);
  by_gate(cells).copy_(tiles.unflatten(1, {-1, heads_.value_heads}));
  write_rows(cells, gates);
}

void DeltaTiles::write_output(const at::Tensor& tiles, const at::Tensor& output) const {
  const at::Tensor cells = new_cells(output);
  copy_from_tiles(tiles.unflatten(0, {-1, heads_.value_heads}), by_value_head(cells));
  write_rows(cells, output);
}

// These two return [chunks, cells, the matrix's columns].
at::Tensor DeltaTiles::cells_of(const at::Tensor& matrix) const {
  return matrix.index_select(0, slab_.row_of_cell).unflatten(0, {-1, kDeltaChunkRows});
}

at::Tensor DeltaTiles::new_cells(const at::Tensor& matrix) const {
  return matrix.new_empty({slab_.chunks(), kDeltaChunkRows, matrix.size(1)});
}

void DeltaTiles::write_rows(const at::Tensor& cells, const at::Tensor& matrix) const {
  at::Tensor rows = matrix.narrow(0, slab_.first_row, slab_.rows);
  at::index_select_out(rows, cells.flatten(0, 1), 0, slab_.cell_of_row);
}

// Returns views of [2, chunks, key heads, cells, key width] and [chunks, value heads, cells, value width].
DeltaTiles::Input DeltaTiles::split(const at::Tensor& cells) const {
  const int64_t values = 2 * heads_.key_columns();
  return {cells.slice(2, 0, values).unflatten(2, {2, heads_.key_heads, -1}).permute({2, 0, 3, 1, 4}),
          by_value_head(cells.slice(2, values))};
}

at::Tensor DeltaTiles::by_value_head(const at::Tensor& cells) const {
  return cells.unflatten(2, {heads_.value_heads, -1}).transpose(1, 2);
}

}  // namespace strain::ops
