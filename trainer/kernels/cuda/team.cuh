// The threads that work together on one row of a matrix.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "trainer/kernels/cuda/launch.cuh"

namespace strain::cuda {

inline constexpr int kWarp = 32, kMaxThreads = 512;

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

__device__ inline Team this_team() { return {static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)}; }

inline void check_launch(cudaError_t error) {
  if (error != cudaSuccess)
    throw std::runtime_error(std::string("CUDA could not launch a kernel: ") + cudaGetErrorString(error));
}

// Launches `teams` thread blocks on the default stream, for rows of which a thread takes N elements at a
// time.
template <auto kernel, int N, class Arguments>
void launch_teams(int64_t teams, int64_t width, const Arguments& arguments) {
  if (teams == 0) return;
  const int64_t warps = (width + int64_t{N} * kWarp - 1) / (int64_t{N} * kWarp);
  const auto threads = static_cast<unsigned>(std::min<int64_t>(warps * kWarp, kMaxThreads));
  check_launch(launch<kernel>(teams, threads, nullptr, arguments));
}

}  // namespace strain::cuda
