#include "trainer/ops/sequences.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace strain {
namespace {

template <class T>
at::Tensor upload_as(at::ScalarType type, std::span<const T> values, at::Device device) {
  const at::Tensor host =
      at::empty({std::ssize(values)}, at::TensorOptions(type).pinned_memory(device.is_cuda()));
  std::ranges::copy(values, host.data_ptr<T>());
  return host.to(device, type, /*non_blocking=*/true);
}

}  // namespace

Sequences::Sequences(std::span<const int64_t> lengths, at::Device device) : device_(device) {
  for (const int64_t length : lengths) {
    starts_.push_back(starts_.back() + length);
    longest_ = std::max(longest_, length);
  }
}

const Sequences::Grid& Sequences::grid() const {
  if (rows() == count() * longest_ || grid_.is_padding.defined()) return grid_;
  std::vector<int64_t> rows_of_cells, cells_of_rows, padding;
  for (int64_t sequence = 0; sequence < count(); ++sequence) {
    for (int64_t position = 0; position < longest_; ++position) {
      const bool real = position < length(sequence);
      if (real) cells_of_rows.push_back(sequence * longest_ + position);
      rows_of_cells.push_back(starts_[sequence] + position % length(sequence));
      padding.push_back(real ? 0 : 1);
    }
  }
  grid_ = {upload(rows_of_cells, device_), upload(cells_of_rows, device_),
           upload(padding, device_).to(at::kBool).view({count(), 1, 1, longest_})};
  return grid_;
}

const at::Tensor& Sequences::positions() const {
  if (positions_.defined()) return positions_;
  std::vector<int64_t> all;
  for (int64_t sequence = 0; sequence < count(); ++sequence) {
    for (int64_t position = 0; position < length(sequence); ++position) all.push_back(position);
  }
  return positions_ = upload(all, device_);
}

const at::Tensor& Sequences::bounds() const {
  if (!bounds_.defined()) bounds_ = upload(starts_, device_).to(at::kInt);
  return bounds_;
}

at::Tensor upload(std::span<const int64_t> values, at::Device device) {
  return upload_as(at::kLong, values, device);
}
at::Tensor upload(std::span<const float> values, at::Device device) {
  return upload_as(at::kFloat, values, device);
}

}  // namespace strain
