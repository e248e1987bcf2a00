#pragma once

#include <memory>

#include "runtime/device.h"
#include "trainer/kernels/element.h"

namespace strain {

// Owns the optimizer's stream, and runs the kernels of kernels/*/shard.h on it. Pointers must be to host
// memory for a host stream, and to device memory for a GPU's.
class ShardMath {
 public:
  virtual ~ShardMath() = default;

  virtual Stream& stream() = 0;
  virtual void adam(const AdamStep& step, const AdamArrays& arrays) = 0;
  virtual void accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart) = 0;
  virtual void squared_norm(const void* values, DType dtype, int64_t numel, double* result) = 0;
};

std::unique_ptr<ShardMath> host_shard_math();
std::unique_ptr<ShardMath> cuda_shard_math(int ordinal);

// This one uses plain ATen expressions, on the device's compute stream.
std::unique_ptr<ShardMath> plain_shard_math(Device& device);

}  // namespace strain
