// Defines those of CUDA's keywords and built-in functions that strain's kernels use. The host's compiler
// includes this before each .cu file.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstring>

#include "tests/gpu/stand_in/computing/host_cuda/grid.h"

#undef __global__
#undef __device__
#undef __host__
#undef __shared__
#undef __launch_bounds__
#define __global__
#define __device__
#define __host__
#define __launch_bounds__(...)
// A host thread runs one block at a time.
#define __shared__ static thread_local
#define __CUDA_ARCH__ 800

inline void __syncthreads() { stand_in::meet_block(); }

template <class T>
T __shfl_sync(unsigned mask, T value, unsigned source) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = stand_in::exchange_in_warp(mask, bits, source % 32);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned flipped) {
  return __shfl_sync(mask, value, stand_in::thread_in_block() ^ flipped);
}

template <class T>
T atomicAdd(T* sum, T term) {
  return std::atomic_ref(*sum).fetch_add(term);
}
