#pragma once

#include <memory>

#include "runtime/device.h"
#include "trainer/kernels/element.h"

namespace strain {

// The optimizer's stream, and the kernels of kernels/*/shard.h as work on it. Pointers are to memory of the
// stream's side.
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

// As ATen expressions, on the device's compute stream.
std::unique_ptr<ShardMath> plain_shard_math(Device& device);

}  // namespace strain
