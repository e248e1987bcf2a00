#pragma once

#include <random>
#include <vector>

#include "trainer/kernels/element.h"

namespace strain::test {

template <class T>
std::vector<T> normal_values(int64_t count, unsigned seed, float deviation = 1) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<T> values(count);
  for (T& value : values) narrow(normal(engine), value);
  return values;
}

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, Bf16>   ? DType::kBf16
                           : std::is_same_v<T, Fp16> ? DType::kFp16
                                                     : DType::kFp32;

}  // namespace strain::test
