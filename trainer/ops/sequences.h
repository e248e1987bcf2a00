#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

namespace strain {

// Describes sequences that are packed end to end as the rows of one matrix. Only attention needs to know
// their lengths.
class Sequences {
 public:
  // Maps between the packed rows and the padded [count, longest] cells that some attention kernels need. All
  // three are undefined if no padding is needed.
  struct Grid {
    at::Tensor row_of_cell;  // a padding cell gets an arbitrary row
    at::Tensor cell_of_row;
    at::Tensor is_padding;  // bool [count, 1, 1, longest]
  };

  Sequences(std::span<const int64_t> lengths, at::Device device);

  int64_t count() const { return std::ssize(starts_) - 1; }
  int64_t rows() const { return starts_.back(); }
  int64_t longest() const { return longest_; }
  int64_t length(int64_t sequence) const { return starts_[sequence + 1] - starts_[sequence]; }

  // Returns each sequence's first row, followed by the total number of rows.
  std::span<const int64_t> starts() const { return starts_; }

  // These tensors are on the device, and are made on first use.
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

// These copy the values to a tensor on the device, without waiting for the device.
at::Tensor upload(std::span<const int64_t> values, at::Device device);
at::Tensor upload(std::span<const float> values, at::Device device);

}  // namespace strain
