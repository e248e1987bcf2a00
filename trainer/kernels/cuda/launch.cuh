#pragma once

#include <cuda_runtime_api.h>

namespace strain::cuda {

// Issues a kernel to `stream`, and returns the launch's status. With the launch syntax kept to this file, the
// .cu files are plain C++, which the tests also compile for the host.
template <auto kernel, class... Arguments>
cudaError_t launch(unsigned blocks, unsigned threads, cudaStream_t stream, Arguments... arguments) {
  kernel<<<blocks, threads, 0, stream>>>(arguments...);
  return cudaGetLastError();
}

}  // namespace strain::cuda
