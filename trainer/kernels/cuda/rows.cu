#include <algorithm>
#include <stdexcept>
#include <string>

#include "trainer/kernels/cuda/launch.cuh"
#include "trainer/kernels/cuda/row_bodies.h"
#include "trainer/kernels/cuda/rows.h"

namespace strain::cuda {
namespace {

constexpr int kWarp = 32, kMaxThreads = 512;

// A thread block, whose size is a multiple of the warp size.
struct Team {
  int member, size;

  template <class Join>
  __device__ float reduce(float value, Join join) const {
    __shared__ float warp_values[kMaxThreads / kWarp];
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      value = join(value, __shfl_xor_sync(~0U, value, distance));
    __syncthreads();  // all threads must finish reading the previous reduction before it is overwritten
    if (member % kWarp == 0) warp_values[member / kWarp] = value;
    __syncthreads();
    value = warp_values[0];
    for (int warp = 1; warp < size / kWarp; ++warp) value = join(value, warp_values[warp]);
    return value;
  }

  __device__ float max(float value) const {
    return reduce(value, [](float a, float b) { return fmaxf(a, b); });
  }
  __device__ float sum(float value) const {
    return reduce(value, [](float a, float b) { return a + b; });
  }
};

template <class Kernel, class T, int N>
__global__ void __launch_bounds__(kMaxThreads) row_kernel(const Kernel kernel) {
  run_row<T, N>(kernel, blockIdx.x, Team{static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)});
}

// Launches one thread block per row.
template <class T, int N, class Kernel>
void launch_rows(const Kernel& kernel) {
  if (kernel.rows.count == 0) return;
  const int64_t warps = (kernel.rows.width + int64_t{N} * kWarp - 1) / (int64_t{N} * kWarp);
  const auto threads = static_cast<unsigned>(std::min<int64_t>(warps * kWarp, kMaxThreads));
  if (const cudaError_t error = launch<row_kernel<Kernel, T, N>>(kernel.rows.count, threads, nullptr, kernel))
    throw std::runtime_error(std::string("CUDA could not launch a kernel: ") + cudaGetErrorString(error));
}

}  // namespace

void run(const RowKernel& any) {
  specialize(any, [](const auto& kernel, auto type, auto count) {
    launch_rows<decltype(type), decltype(count)::value>(kernel);
  });
}

}  // namespace strain::cuda
