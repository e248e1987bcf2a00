#include "tests/distributed/gpu_memory.h"

#include "runtime/cuda/cuda_stream.h"

namespace strain::test {

std::shared_ptr<std::byte> allocate_on_gpu(int64_t bytes) {
  void* start = nullptr;
  check_cuda(cudaMalloc(&start, bytes), "allocate memory");
  return {static_cast<std::byte*>(start), cudaFree};
}

}  // namespace strain::test
