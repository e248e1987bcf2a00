#pragma once

#include <c10/core/ScalarType.h>

#include "runtime/dtype.h"

namespace strain {

constexpr c10::ScalarType scalar_type_of(DType dtype) {
  return dtype == DType::kBf16 ? c10::kBFloat16 : dtype == DType::kFp32 ? c10::kFloat : c10::kDouble;
}

constexpr DType dtype_of(c10::ScalarType type) {
  return type == c10::kBFloat16 ? DType::kBf16 : type == c10::kFloat ? DType::kFp32 : DType::kFp64;
}

}  // namespace strain
