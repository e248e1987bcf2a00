// Defines bf16 and fp16 for both host and device code. Conversions to them round to nearest even.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define STRAIN_ELEMENT __host__ __device__ inline
#else
#define STRAIN_ELEMENT inline
#endif

// Every GPU converts to and from fp16 in one instruction, and those since Ampere to bf16 too.
#if defined(__CUDACC__) && defined(__CUDA_ARCH__)
#define STRAIN_GPU_ARCHITECTURE __CUDA_ARCH__
#else
#define STRAIN_GPU_ARCHITECTURE 0
#endif

namespace strain {

struct Bf16 {
  uint16_t bits;
};

struct Fp16 {
  uint16_t bits;
};

// This does what std::bit_cast does, which device code cannot call.
template <class To, class From>
STRAIN_ELEMENT To same_bits(From from) {
  To to{};
  memcpy(&to, &from, sizeof to);
  return to;
}

STRAIN_ELEMENT float widen(float value) { return value; }

STRAIN_ELEMENT float widen(Bf16 value) { return same_bits<float>(uint32_t{value.bits} << 16); }

STRAIN_ELEMENT float widen(Fp16 value) {
#if STRAIN_GPU_ARCHITECTURE
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#else
  const uint32_t size = (value.bits & 0x7fffU) << 13;
  // The multiplication changes the exponent's bias, and normalises a subnormal.
  const float wide =
      size >= 0x0f800000 ? same_bits<float>(size | 0x7f800000) : same_bits<float>(size) * 0x1p112F;
  return (value.bits & 0x8000) != 0 ? -wide : wide;
#endif
}

STRAIN_ELEMENT void narrow(float value, float& out) { out = value; }

STRAIN_ELEMENT void narrow(float value, Bf16& out) {
#if STRAIN_GPU_ARCHITECTURE >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(out.bits) : "f"(value));
#else
  const auto bits = same_bits<uint32_t>(value);
  // Rounding could carry into the exponent, and turn a NaN into an infinity or a zero.
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  out.bits = is_nan ? 0x7fc0 : static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
#endif
}

STRAIN_ELEMENT void narrow(float value, Fp16& out) {
#if STRAIN_GPU_ARCHITECTURE
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(out.bits) : "f"(value));
#else
  const uint32_t size = same_bits<uint32_t>(value) & 0x7fffffff;
  uint32_t rounded = (size - (112U << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
  // Near 0.5, fp32 values are spaced like fp16's subnormals, so adding 0.5 does the rounding.
  if (size < 0x38800000)
    rounded = same_bits<uint32_t>(same_bits<float>(size) + 0.5F) - same_bits<uint32_t>(0.5F);
  if (size >= 0x47800000) rounded = size > 0x7f800000 ? 0x7e00 : 0x7c00;
  out.bits = static_cast<uint16_t>(rounded | ((same_bits<uint32_t>(value) >> 16) & 0x8000));
#endif
}

}  // namespace strain
