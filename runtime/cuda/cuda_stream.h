#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string_view>

#include "runtime/stream.h"

namespace strain {

// What Device::make_stream and Device::compute give on a GPU.
class CudaStream : public Stream {
 public:
  virtual cudaStream_t handle() const = 0;
};

// A stream of GPU `ordinal` that does not synchronise with the default stream. Its destructor does not wait.
std::unique_ptr<CudaStream> make_cuda_stream(int ordinal);

// The default stream of GPU `ordinal`.
std::unique_ptr<CudaStream> default_cuda_stream(int ordinal);

// Throws "CUDA could not <action>: <cause>" unless `status` is success.
void check_cuda(cudaError_t status, std::string_view action);

}  // namespace strain
