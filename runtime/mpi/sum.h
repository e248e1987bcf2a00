#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/dtype.h"

namespace strain {

// out[i] = (terms[0][i] + terms[1][i] + ...) x factor, from left to right. 16-bit types are summed in fp32
// and rounded once, to nearest even. `out` may be one of the terms, of which there is at least one.
void sum_in_order(std::span<const std::byte* const> terms, std::byte* out, int64_t numel, DType dtype,
                  double factor = 1);

}  // namespace strain
