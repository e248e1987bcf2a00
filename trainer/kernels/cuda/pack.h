// Loads and stores several elements at once. A GPU reaches the speed of its memory only with 16-byte
// accesses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/float16.h"

#ifdef __CUDACC__
#define STRAIN_BODY __device__ __forceinline__
#else
#define STRAIN_BODY inline
#endif

namespace strain::cuda {

// The widest load or store that a thread can do in one instruction.
inline constexpr size_t kPackBytes = 16;

template <class T, int N>
struct alignas(N * sizeof(T) < kPackBytes ? N * sizeof(T) : kPackBytes) Pack {
  T at[N];
};

template <class T, int N>
STRAIN_BODY Pack<float, N> load(const void* array, int64_t first) {
  const auto pack = *reinterpret_cast<const Pack<T, N>*>(static_cast<const T*>(array) + first);
  Pack<float, N> values;
  for (int i = 0; i < N; ++i) values.at[i] = widen(pack.at[i]);
  return values;
}

template <class T, int N>
STRAIN_BODY void store(const Pack<float, N>& values, void* array, int64_t first) {
  Pack<T, N> pack;
  for (int i = 0; i < N; ++i) narrow(values.at[i], pack.at[i]);
  *reinterpret_cast<Pack<T, N>*>(static_cast<T*>(array) + first) = pack;
}

// Returns the value as it would come back from an array of T.
template <class T>
STRAIN_BODY float rounded_to(float value) {
  T stored;
  narrow(value, stored);
  return widen(stored);
}

}  // namespace strain::cuda
