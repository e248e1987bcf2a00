#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

namespace strain {

// Sequences packed end to end as the rows of one matrix, so that no op but attention meets their lengths.
class Sequences {
 public:
  // For an attention kernel that needs [count, longest] cells. All undefined where the rows already are
  // those.
  struct Grid {
    at::Tensor row_of_cell;  // any row, for a cell that is padding
    at::Tensor cell_of_row;
    at::Tensor is_padding;  // bool [count, 1, 1, longest]
  };

  Sequences(std::span<const int64_t> lengths, at::Device device);

  int64_t count() const { return std::ssize(starts_) - 1; }
  int64_t rows() const { return starts_.back(); }
  int64_t longest() const { return longest_; }
  int64_t length(int64_t sequence) const { return starts_[sequence + 1] - starts_[sequence]; }

  // Each sequence's first row, and then the number of rows.
  std::span<const int64_t> starts() const { return starts_; }

  // These are on the device, and made when they are first asked for.
  const Grid& grid() const;
  const at::Tensor& positions() const;  // int64 [rows]: each row's place in its sequence
  const at::Tensor& bounds() const;     // starts() in int32

 private:
  std::vector<int64_t> starts_{0};
  int64_t longest_ = 0;
  at::Device device_;
  mutable Grid grid_;
  mutable at::Tensor positions_, bounds_;
};

// A tensor on the device. Does not wait for the device.
at::Tensor upload(std::span<const int64_t> values, at::Device device);
at::Tensor upload(std::span<const float> values, at::Device device);

}  // namespace strain
