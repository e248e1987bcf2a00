#include <stdexcept>
#include <string>
#include <type_traits>

#include "trainer/kernels/cuda/dequantize.h"
#include "trainer/kernels/cuda/launch.cuh"
#include "trainer/kernels/cuda/pack.h"
#include "trainer/kernels/element.h"

namespace strain::cuda {
namespace {

using four_bit::Levels;
using four_bit::Stack;

// A thread block dequantizes one group, and has a thread for each of the group's blocks.
constexpr int kGroupThreads = four_bit::kGroupBlocks;

__device__ const Levels<256> kScaleLevels = four_bit::nested_levels();

__device__ const float* scale_levels(const Stack& stack) {
  return stack.quantization.nested ? kScaleLevels.of : nullptr;
}

// A thread stores this many elements with one instruction. They are called a run.
template <class T>
constexpr int kRunNumel = kPackBytes / sizeof(T);

// A block has only 16 different values, so they are scaled and rounded once, into shared memory, and each
// element is a lookup. A warp stores 512 adjacent bytes at a time. The tables that it reads for those span
// 128 bytes, so its lookups have no bank conflicts.
template <class T>
__global__ void __launch_bounds__(kGroupThreads)
    dequantize_kernel(const Stack stack, const Levels<16> levels, const uint8_t* __restrict__ packed,
                      T* __restrict__ out) {
  constexpr int kNumel = kRunNumel<T>, kRunsPerBlock = four_bit::kBlockNumel / kNumel;
  using Run = Pack<T, kNumel>;
  using Codes = std::conditional_t<sizeof(T) == 2, uint32_t, uint16_t>;
  __shared__ Run tables[kGroupThreads * 16 / kNumel];
  const uint8_t* group = packed + blockIdx.x * four_bit::group_bytes(stack.quantization.nested);
  const int thread = static_cast<int>(threadIdx.x);

  // All the loads are issued first, so that they are in flight while the tables are made.
  Codes codes[kRunsPerBlock];
#pragma unroll
  for (int i = 0; i < kRunsPerBlock; ++i)
    codes[i] = reinterpret_cast<const Codes*>(group)[i * kGroupThreads + thread];

  const float scale = four_bit::scale_of(group, thread, scale_levels(stack));
#pragma unroll
  for (int i = 0; i < 16 / kNumel; ++i) {
    Run run;
#pragma unroll
    for (int j = 0; j < kNumel; ++j) narrow(levels.of[i * kNumel + j] * scale, run.at[j]);
    tables[thread * (16 / kNumel) + i] = run;
  }
  __syncthreads();

  const four_bit::GroupPlace place = place_of(stack, blockIdx.x);
  const int runs = static_cast<int>(place.numel / kNumel);
#pragma unroll
  for (int i = 0; i < kRunsPerBlock; ++i) {
    const int index = i * kGroupThreads + thread;
    const T* table = reinterpret_cast<const T*>(tables) + static_cast<ptrdiff_t>(index / kRunsPerBlock) * 16;
    Run run;
#pragma unroll
    for (int j = 0; j < kNumel; ++j) run.at[j] = table[(codes[i] >> 4 * (j ^ 1)) & 15];
    if (index < runs) reinterpret_cast<Run*>(out + place.first)[index] = run;
  }
}

// Handles any stack, with a thread block for each row.
template <class T>
__global__ void __launch_bounds__(kGroupThreads)
    dequantize_padded_kernel(const Stack stack, const Levels<16> levels, const uint8_t* packed, T* out) {
  __shared__ Levels<16> table;
  if (threadIdx.x == 0) table = levels;
  __syncthreads();
  for (int64_t column = threadIdx.x; column < stack.padded_columns; column += kGroupThreads) {
    narrow(value_at(stack, packed, blockIdx.x, column, table.of, scale_levels(stack)),
           out[blockIdx.x * stack.padded_columns + column]);
  }
}

}  // namespace

void dequantize(const Stack& stack, const uint8_t* packed, DType dtype, void* out) {
  const Levels<16> levels = four_bit::levels_of(stack.quantization.type);
  const cudaError_t error = with_type(dtype, [&](auto type) {
    using T = decltype(type);
    if (stack.is_padded() || stack.columns % kRunNumel<T> != 0) {
      return launch<dequantize_padded_kernel<T>>(stack.total_rows(), kGroupThreads, nullptr, stack, levels,
                                                 packed, static_cast<T*>(out));
    }
    return launch<dequantize_kernel<T>>(stack.total_groups(), kGroupThreads, nullptr, stack, levels, packed,
                                        static_cast<T*>(out));
  });
  if (error != cudaSuccess)
    throw std::runtime_error(std::string("CUDA could not launch a kernel: ") + cudaGetErrorString(error));
}

}  // namespace strain::cuda
