#pragma once

namespace strain {

enum class FourBitType { kNf4, kFp4 };

constexpr const char* name_of(FourBitType type) { return type == FourBitType::kNf4 ? "nf4" : "fp4"; }

// How a matrix is held in 4 bits. four_bit.h has the details.
struct Quantization {
  FourBitType type = FourBitType::kNf4;
  bool nested = false;  // whether the blocks' scales are quantized too

  constexpr const char* name() const {
    if (!nested) return name_of(type);
    return type == FourBitType::kNf4 ? "nested nf4" : "nested fp4";
  }
};

constexpr bool operator==(Quantization a, Quantization b) { return a.type == b.type && a.nested == b.nested; }

}  // namespace strain
