// Counter-based random numbers, each a pure function of a key and a position. There is no generator state to
// save or replay, and the result does not depend on which rank or thread computes it.
#pragma once

#include <cstdint>

#include "runtime/float16.h"

namespace strain {

// Derives a new key from a key and a number, using SplitMix64's output function.
STRAIN_ELEMENT constexpr uint64_t derive(uint64_t key, uint64_t number) {
  key += (number + 1) * 0x9e3779b97f4a7c15;
  key = (key ^ (key >> 30)) * 0xbf58476d1ce4e5b9;
  key = (key ^ (key >> 27)) * 0x94d049bb133111eb;
  return key ^ (key >> 31);
}

// Determines which elements of a matrix dropout sets to zero. Each row has its own key.
struct Dropout {
  float rate = 0;
  const uint64_t* row_keys = nullptr;
  uint64_t site = 0;                       // distinguishes the dropout layers that see the same rows
  const uint64_t* gpu_row_keys = nullptr;  // a copy of `row_keys` in GPU memory, for GPU kernels

  // Returns the same dropout for a matrix that starts at another row, which may be an earlier one.
  Dropout from_row(int64_t first) const {
    const auto moved = [&](const uint64_t* keys) { return keys != nullptr ? keys + first : nullptr; };
    return {rate, moved(row_keys), site, moved(gpu_row_keys)};
  }

  uint64_t key(int64_t row) const { return derive(row_keys[row], site); }
  STRAIN_ELEMENT float kept_scale() const { return 1 / (1 - rate); }
  STRAIN_ELEMENT int32_t threshold() const { return static_cast<int32_t>(rate * 0x1p31F); }
};

inline constexpr uint32_t kDrawFirst = 0x9e3779b1, kDrawSecond = 0x7feb352d, kDrawThird = 0x846ca68b;

// Returns a uniform number in [0, 2^31). An element is dropped if its number is below the threshold. All the
// arithmetic is 32 bits wide, so a whole SIMD vector of columns takes only three multiplications.
STRAIN_ELEMENT constexpr int32_t draw(uint64_t key, uint32_t column) {
  uint32_t x = (column + static_cast<uint32_t>(key)) * kDrawFirst;
  x = (x ^ (x >> 16) ^ static_cast<uint32_t>(key >> 32)) * kDrawSecond;
  x = (x ^ (x >> 15)) * kDrawThird;
  return static_cast<int32_t>(x >> 1);
}

}  // namespace strain
