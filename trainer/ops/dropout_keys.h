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

  DropoutKeys(std::vector<uint64_t> keys, at::Device device) : keys_(std::move(keys)) {
    if (device.is_cpu() || keys_.empty()) return;
    on_gpu_ = upload({reinterpret_cast<const int64_t*>(keys_.data()), keys_.size()}, device);
  }

  // The result points into this object, and must not outlive it.
  Dropout at(float rate, uint64_t site) const {
    if (keys_.empty()) return {};
    return {rate, keys_.data(), site,
            on_gpu_.defined() ? static_cast<const uint64_t*>(on_gpu_.const_data_ptr()) : nullptr};
  }

 private:
  std::vector<uint64_t> keys_;
  at::Tensor on_gpu_;
};

}  // namespace strain
