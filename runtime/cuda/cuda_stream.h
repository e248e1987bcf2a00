#pragma once

#include <cuda_runtime_api.h>

#include "runtime/stream.h"

namespace strain {

// What Device::make_stream and Device::compute give on a GPU.
class CudaStream : public Stream {
 public:
  virtual cudaStream_t handle() const = 0;
};

}  // namespace strain
