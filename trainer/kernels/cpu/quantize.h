#pragma once

#include <functional>
#include <span>

#include "trainer/kernels/four_bit.h"

namespace strain::cpu {

// Fills `values` with a matrix's elements from `first` on, which must be finite. Several threads call it at
// once. It may throw.
using ValueReader = std::function<void(int64_t first, std::span<float> values)>;

// Quantizes a matrix of `numel` elements, and fills `groups` with its groups from `first_group` on. Each of
// the rank's threads reads a piece that fits its cache, so the matrix is never in memory. Only the elements
// of those groups are read, unless the scales are nested: their mean takes all the elements.
void quantize(Quantization quantization, int64_t numel, const ValueReader& read, int64_t first_group,
              std::span<uint8_t> groups);

}  // namespace strain::cpu
