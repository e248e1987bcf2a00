#pragma once

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {

inline constexpr Apart kOnlyFp32Rounding{1e-6, 5e-6}, kOnlyBf16Rounding{1.5e-3, 1e-2},
    kOnlyFp16Rounding{5e-4, 2e-3};

inline void check_within(const Figures& found, const Figures& expected, const Apart& allowed) {
  CAPTURE(found.losses, expected.losses, found.held_out, expected.held_out, found.norms, expected.norms);
  CHECK(apart(found, expected).loss <= allowed.loss);
  CHECK(apart(found, expected).norm <= allowed.norm);
}

}  // namespace strain::test
