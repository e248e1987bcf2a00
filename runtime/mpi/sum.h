#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/dtype.h"

namespace strain {

// Computes out[i] = (terms[0][i] + terms[1][i] + ...) * factor, adding from left to right. 16-bit types are
// summed in fp32 and rounded once, to nearest even. There must be at least one term, and `out` may be one of
// them.
void sum_in_order(std::span<const std::byte* const> terms, std::byte* out, int64_t numel, DType dtype,
                  double factor = 1);

}  // namespace strain
