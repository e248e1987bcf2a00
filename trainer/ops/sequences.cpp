#include "trainer/ops/sequences.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace strain {

Sequences::Sequences(std::span<const int64_t> lengths, at::Device device) {
  for (const int64_t length : lengths) {
    starts.push_back(starts.back() + length);
    longest = std::max(longest, length);
  }
  if (rows() == count() * longest) return;

  std::vector<int64_t> rows_of_cells, cells_of_rows, padding;
  for (int64_t sequence = 0; sequence < count(); ++sequence) {
    for (int64_t position = 0; position < longest; ++position) {
      const bool real = position < lengths[sequence];
      if (real) cells_of_rows.push_back(sequence * longest + position);
      rows_of_cells.push_back(starts[sequence] + position % lengths[sequence]);
      padding.push_back(real ? 0 : 1);
    }
  }
  row_of_cell = upload(rows_of_cells, device);
  cell_of_row = upload(cells_of_rows, device);
  is_padding = upload(padding, device).to(at::kBool).view({count(), 1, 1, longest});
}

at::Tensor upload(std::span<const int64_t> values, at::Device device) {
  const auto options = at::TensorOptions(at::kLong).pinned_memory(device.is_cuda());
  const at::Tensor host = at::empty({std::ssize(values)}, options);
  std::ranges::copy(values, host.data_ptr<int64_t>());
  return host.to(device, at::kLong, /*non_blocking=*/true);
}

}  // namespace strain
