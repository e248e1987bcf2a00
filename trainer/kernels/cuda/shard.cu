#include <algorithm>
#include <cub/block/block_reduce.cuh>

#include "trainer/kernels/cuda/launch.cuh"
#include "trainer/kernels/cuda/pack.h"
#include "trainer/kernels/cuda/shard.h"

namespace strain::cuda {
namespace {

constexpr int kThreads = 256;

// A thread handles this many elements at once, which is one 16-byte load of fp32.
constexpr int kWide = 4;

unsigned blocks_for(int64_t numel) {
  constexpr int64_t kBlockNumel = int64_t{kThreads} * kWide;
  return std::clamp<int64_t>((numel + kBlockNumel - 1) / kBlockNumel, 1, kMaxBlocks);
}

template <class... T>
__device__ bool are_aligned(const T*... arrays) {
  return ((reinterpret_cast<uintptr_t>(arrays) % (kWide * sizeof(T)) == 0) && ...);
}

// Calls work(first, width) for this thread's part of the elements. The width is kWide, except at the end and
// in arrays that are not aligned. The grid's size is capped, so each thread strides over the arrays.
template <class Work>
__device__ void for_each_pack(int64_t numel, bool aligned, Work work) {
  const int64_t thread = int64_t{blockIdx.x} * kThreads + threadIdx.x,
                threads = int64_t{gridDim.x} * kThreads;
  const int64_t wide_numel = aligned ? numel / kWide * kWide : 0;
  for (int64_t i = thread * kWide; i < wide_numel; i += threads * kWide)
    work(i, std::integral_constant<int, kWide>());
  for (int64_t i = wide_numel + thread; i < numel; i += threads) work(i, std::integral_constant<int, 1>());
}

template <class Gradient, class Out>
__global__ void adam_kernel(AdamStep step, AdamArrays arrays, const Gradient* gradients, Out* out) {
  const bool aligned = are_aligned(arrays.master, arrays.mean, arrays.variance, gradients, out);
  for_each_pack(arrays.numel, aligned, [&](int64_t first, auto width) {
    constexpr int N = decltype(width)::value;
    auto weight = load<float, N>(arrays.master, first), mean = load<float, N>(arrays.mean, first);
    auto variance = load<float, N>(arrays.variance, first), gradient = load<Gradient, N>(gradients, first);
    for (int i = 0; i < N; ++i) adam_update(step, gradient.at[i], weight.at[i], mean.at[i], variance.at[i]);
    store<float>(weight, arrays.master, first);
    store<float>(mean, arrays.mean, first);
    store<float>(variance, arrays.variance, first);
    store<Out>(weight, out, first);
  });
}

template <class T>
__global__ void accumulate_kernel(float* sums, const T* values, int64_t numel, bool restart) {
  for_each_pack(numel, are_aligned(sums, values), [&](int64_t first, auto width) {
    constexpr int N = decltype(width)::value;
    Pack<float, N> sum = load<T, N>(values, first), before{};
    if (!restart) before = load<float, N>(sums, first);
    for (int i = 0; i < N; ++i) sum.at[i] += before.at[i];
    store<float>(sum, sums, first);
  });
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
  for_each_pack(numel, are_aligned(values), [&](int64_t first, auto width) {
    for (const float value : load<T, decltype(width)::value>(values, first).at) sum += value * value;
  });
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
