#pragma once

#include <c10/core/ScalarType.h>

#include "runtime/dtype.h"

namespace strain {

constexpr c10::ScalarType scalar_type_of(DType dtype) {
  switch (dtype) {
    case DType::kBf16:
      return c10::kBFloat16;
    case DType::kFp16:
      return c10::kHalf;
    case DType::kFp32:
      return c10::kFloat;
    default:
      return c10::kDouble;
  }
}

constexpr DType dtype_of(c10::ScalarType type) {
  for (const DType dtype : {DType::kBf16, DType::kFp16, DType::kFp32}) {
    if (scalar_type_of(dtype) == type) return dtype;
  }
  return DType::kFp64;
}

}  // namespace strain
