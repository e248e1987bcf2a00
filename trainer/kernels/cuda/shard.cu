#include <algorithm>
#include <cub/block/block_reduce.cuh>

#include "trainer/kernels/cuda/launch.cuh"
#include "trainer/kernels/cuda/shard.h"

namespace strain::cuda {
namespace {

constexpr int kThreads = 256;

// The grid's size is capped, and the kernels cover any remaining elements with a grid-stride loop.
unsigned blocks_for(int64_t numel) {
  return std::clamp<int64_t>((numel + kThreads - 1) / kThreads, 1, kMaxBlocks);
}

__device__ int64_t first_index() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }
__device__ int64_t index_stride() { return int64_t{gridDim.x} * kThreads; }

template <class Gradient, class Out>
__global__ void adam_kernel(AdamStep step, AdamArrays arrays, const Gradient* gradient, Out* out) {
  for (int64_t i = first_index(); i < arrays.numel; i += index_stride()) {
    float weight = arrays.master[i], mean = arrays.mean[i], variance = arrays.variance[i];
    adam_update(step, widen(gradient[i]), weight, mean, variance);
    arrays.master[i] = weight;
    arrays.mean[i] = mean;
    arrays.variance[i] = variance;
    narrow(weight, out[i]);
  }
}

template <class T>
__global__ void accumulate_kernel(float* sum, const T* values, int64_t numel, bool restart) {
  for (int64_t i = first_index(); i < numel; i += index_stride()) {
    sum[i] = widen(values[i]) + (restart ? 0.0F : sum[i]);
  }
}

// Sums `term` over the thread block. Only thread 0 gets the result.
__device__ double block_sum(double term) {
  using Reduce = cub::BlockReduce<double, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Sum(term);
}

template <class T>
__global__ void squared_norm_kernel(const T* values, int64_t numel, double* block_sums) {
  float sum = 0;
  for (int64_t i = first_index(); i < numel; i += index_stride()) sum += widen(values[i]) * widen(values[i]);
  const double total = block_sum(sum);
  if (threadIdx.x == 0) block_sums[blockIdx.x] = total;
}

// One block adds up the blocks' sums in a fixed order. With atomics, the last bits would differ between runs.
__global__ void total_kernel(const double* block_sums, int64_t count, double* result) {
  double sum = 0;
  for (int64_t i = threadIdx.x; i < count; i += kThreads) sum += block_sums[i];
  const double total = block_sum(sum);
  if (threadIdx.x == 0) *result = total;
}

}  // namespace

cudaError_t adam(const AdamStep& step, const AdamArrays& arrays, cudaStream_t stream) {
  return with_type(arrays.gradient_dtype, [&](auto gradient_type) {
    return with_type(arrays.weights_dtype, [&](auto out_type) {
      using Gradient = decltype(gradient_type);
      using Out = decltype(out_type);
      return launch<adam_kernel<Gradient, Out>>(blocks_for(arrays.numel), kThreads, stream, step, arrays,
                                                static_cast<const Gradient*>(arrays.gradient),
                                                static_cast<Out*>(arrays.weights_out));
    });
  });
}

cudaError_t accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart,
                       cudaStream_t stream) {
  return with_type(dtype, [&](auto type) {
    using T = decltype(type);
    return launch<accumulate_kernel<T>>(blocks_for(numel), kThreads, stream, sum,
                                        static_cast<const T*>(values), numel, restart);
  });
}

cudaError_t squared_norm(const void* values, DType dtype, int64_t numel, double* block_sums, double* result,
                         cudaStream_t stream) {
  const cudaError_t error = with_type(dtype, [&](auto type) {
    using T = decltype(type);
    return launch<squared_norm_kernel<T>>(blocks_for(numel), kThreads, stream, static_cast<const T*>(values),
                                          numel, block_sums);
  });
  if (error != cudaSuccess) return error;
  return launch<total_kernel>(1, kThreads, stream, static_cast<const double*>(block_sums),
                              int64_t{blocks_for(numel)}, result);
}

}  // namespace strain::cuda
