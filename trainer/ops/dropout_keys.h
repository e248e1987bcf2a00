#pragma once

#include <vector>

#include "trainer/kernels/random.h"
#include "trainer/ops/sequences.h"

namespace strain {

// Holds a dropout key for each row of a matrix, both on the host and on the device. With no keys, nothing is
// dropped.
class DropoutKeys {
 public:
  DropoutKeys() = default;

  // If ranks share the matrix, `keys` has those of all its rows, and this rank's start at `first_row`.
  DropoutKeys(std::vector<uint64_t> keys, at::Device device, int64_t first_row = 0)
      : keys_(std::move(keys)), first_row_(first_row) {
    if (device.is_cpu() || keys_.empty()) return;
    on_gpu_ = upload({reinterpret_cast<const int64_t*>(keys_.data()), keys_.size()}, device);
  }

  // The result points into this object, and must not outlive it.
  Dropout at(float rate, uint64_t site) const {
    if (keys_.empty()) return {};
    return Dropout{rate, keys_.data(), site,
                   on_gpu_.defined() ? static_cast<const uint64_t*>(on_gpu_.const_data_ptr()) : nullptr}
        .from_row(first_row_);
  }

 private:
  std::vector<uint64_t> keys_;
  int64_t first_row_ = 0;
  at::Tensor on_gpu_;
};

}  // namespace strain
