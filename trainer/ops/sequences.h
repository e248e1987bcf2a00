#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

namespace strain {

// Sequences packed end to end as the rows of one matrix, so that no op but attention meets their lengths.
struct Sequences {
  Sequences(std::span<const int64_t> lengths, at::Device device);

  int64_t count() const { return std::ssize(starts) - 1; }
  int64_t rows() const { return starts.back(); }

  std::vector<int64_t> starts{0};  // each sequence's first row, and then the number of rows
  int64_t longest = 0;

  // For an attention kernel that needs a [count, longest] grid. Undefined where the rows already are one.
  at::Tensor row_of_cell;  // any row, for a cell that is padding
  at::Tensor cell_of_row;
  at::Tensor is_padding;  // bool [count, 1, 1, longest]
};

// An int64 tensor on the device. Does not wait for the device.
at::Tensor upload(std::span<const int64_t> values, at::Device device);

}  // namespace strain
