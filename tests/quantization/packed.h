#pragma once

#include <algorithm>
#include <vector>

#include "trainer/kernels/cpu/quantize.h"

namespace strain::test {

// Returns the groups [first, end) of a quantized matrix, or all of them.
inline std::vector<uint8_t> packed(Quantization quantization, const std::vector<float>& matrix,
                                   int64_t first = 0, int64_t end = INT64_MAX) {
  end = std::min(end, four_bit::group_count(std::ssize(matrix)));
  std::vector<uint8_t> groups((end - first) * four_bit::group_bytes(quantization.nested), 0xff);
  const auto read = [&](int64_t from, std::span<float> values) {
    std::copy_n(matrix.begin() + from, values.size(), values.begin());
  };
  cpu::quantize(quantization, std::ssize(matrix), read, first, groups);
  return groups;
}

}  // namespace strain::test
