#pragma once

#include <cuda_runtime_api.h>

namespace strain::cuda {

// Launches a kernel on `stream` and returns the launch's status. Only this file uses the <<<>>> syntax, so
// the .cu files are plain C++, which the tests also compile for the host.
template <auto kernel, class... Arguments>
cudaError_t launch(unsigned blocks, unsigned threads, cudaStream_t stream, Arguments... arguments) {
  kernel<<<blocks, threads, 0, stream>>>(arguments...);
  return cudaGetLastError();
}

}  // namespace strain::cuda
