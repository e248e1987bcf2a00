// Moves a slab's rows to and from *tiles*. A tile is the fp32 matrix of one head of the values in one chunk,
// with a row for each cell.
#pragma once

#include "trainer/ops/delta_slabs.h"

namespace strain::ops {

// Tiles are numbered by chunk and then by head. Their rows are padded with zeros to a multiple of 16 bytes,
// so that every GEMM is aligned.
class DeltaTiles {
 public:
  DeltaTiles(const DeltaHeads& heads, const DeltaSlab& slab);

  struct Input {
    at::Tensor queries_keys;  // [2, tiles, cells, key width], repeated for each head of a group
    at::Tensor values;        // [tiles, cells, value width]
  };

  // A padding cell gets a copy of a real row here, which does no harm because its beta is zero.
  Input read_input(const at::Tensor& input) const;

  // These two give zeros for a padding cell. The gates become [2, tiles, cells].
  at::Tensor read_gates(const at::Tensor& gates) const;
  at::Tensor read_output(const at::Tensor& output, double scale) const;

  // This adds up the queries and keys of each group.
  void write_input(const Input& tiles, const at::Tensor& input) const;
  void write_gates(const at::Tensor& tiles, const at::Tensor& gates) const;
  void write_output(const at::Tensor& tiles, const at::Tensor& output) const;

 private:
  at::Tensor cells_of(const at::Tensor& matrix) const;
  at::Tensor new_cells(const at::Tensor& matrix) const;
  void write_rows(const at::Tensor& cells, const at::Tensor& matrix) const;
  Input split(const at::Tensor& cells) const;
  at::Tensor by_value_head(const at::Tensor& cells) const;

  const DeltaHeads& heads_;
  const DeltaSlab& slab_;
  at::Tensor is_real_;  // fp32 [chunks, 1, cells]
};

}  // namespace strain::ops
