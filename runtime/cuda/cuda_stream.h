#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string_view>

#include "runtime/stream.h"

namespace strain {

// On a GPU, Device::make_stream and Device::compute return this kind of stream.
class CudaStream : public Stream {
 public:
  virtual cudaStream_t handle() const = 0;
};

// Creates a stream on GPU `ordinal` that does not synchronise with the default stream. Its destructor does
// not wait for its work.
std::unique_ptr<CudaStream> make_cuda_stream(int ordinal);

// Returns the default stream of GPU `ordinal`.
std::unique_ptr<CudaStream> default_cuda_stream(int ordinal);

// Throws "CUDA could not <action>: <cause>" unless `status` is success.
void check_cuda(cudaError_t status, std::string_view action);

}  // namespace strain
