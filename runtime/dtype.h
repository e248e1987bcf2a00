#pragma once

#include <cstdint>

namespace strain {

enum class DType { kBf16, kFp16, kFp32, kFp64 };

constexpr int64_t element_bytes(DType dtype) {
  switch (dtype) {
    case DType::kBf16:
    case DType::kFp16:
      return 2;
    case DType::kFp32:
      return 4;
    case DType::kFp64:
      return 8;
  }
  return 0;
}

constexpr const char* name_of(DType dtype) {
  switch (dtype) {
    case DType::kBf16:
      return "bf16";
    case DType::kFp16:
      return "fp16";
    case DType::kFp32:
      return "fp32";
    case DType::kFp64:
      return "fp64";
  }
  return "";
}

}  // namespace strain
