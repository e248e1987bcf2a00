// A GEMM for operands that are already in the CPU cache. A library's GEMM would pack them again, and would
// generate new code for each sequence length.
//
// Sums are always fp32. The operands are fp32 too, unless they are *paired*: each 32-bit element then holds
// two bf16 values that are adjacent along the depth (the k dimension), and one instruction multiplies both.
#if defined(STRAIN_KERNELS_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRAIN_KERNELS_PRODUCT_INL_H
#undef STRAIN_KERNELS_PRODUCT_INL_H
#else
#define STRAIN_KERNELS_PRODUCT_INL_H
#endif

#include "trainer/kernels/cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// The left operand is read one element at a time, so swapping its strides transposes it at no cost.
struct Left {
  const float* data;
  int64_t row_stride, column_stride;
};

struct Product {
  int64_t rows, columns, depth;  // columns are rounded up to whole vectors
  Left a;
  Panel b, c;
  bool add = false;  // c += a b, rather than c = a b
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// These may run only if has_bf16_products() is true. They use inline assembly because Highway 1.0 has no
// target with the AVX512-BF16 instructions.
inline constexpr bool kCanPair = true;

HWY_INLINE Vector add_pair_products(Vector a, Vector b, Vector sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}

// Rounds both vectors to bf16 and concatenates them.
HWY_INLINE Vector join_narrowed(Vector first, Vector second) {
  asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(first.raw) : "v"(second.raw));
  return first;
}

// Rounds both vectors to bf16 and interleaves their lanes.
HWY_INLINE Vector interleave_narrowed(Vector first, Vector second) {
  const auto order = hn::MulAdd(hn::Iota(Floats(), 0), splat(0x10001), splat(kMaxLanes << 16));
  const __m512i joined = _mm512_castps_si512(join_narrowed(first, second).raw);
  return Vector{_mm512_castsi512_ps(_mm512_permutexvar_epi16(hn::ConvertTo(Ints(), order).raw, joined))};
}
#else
inline constexpr bool kCanPair = false;
Vector add_pair_products(Vector a, Vector b, Vector sum);
Vector join_narrowed(Vector first, Vector second);
Vector interleave_narrowed(Vector first, Vector second);
#endif

// The next three functions prepare an fp32 panel as an operand. With kPaired they write the paired values to
// `spare`, which may be the panel itself.

template <bool kPaired>
HWY_INLINE Left as_left(Panel panel, int64_t rows, int64_t depth, Panel spare) {
  if constexpr (kPaired) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < depth; i += 2 * lanes()) {
        const Vector second = i + lanes() < depth ? load(panel[row] + i + lanes()) : zeros();
        store(join_narrowed(load(panel[row] + i), second), spare[row] + i / 2);
      }
    }
    panel = spare;
  }
  return {panel.data, panel.stride, 1};
}

template <bool kPaired>
HWY_INLINE Panel as_right(Panel panel, int64_t depth, int64_t columns, Panel spare) {
  if constexpr (kPaired) {
    for (int64_t row = 0; row < depth; row += 2) {
      for (int64_t i = 0; i < columns; i += lanes()) {
        const Vector second = row + 1 < depth ? load(panel[row + 1] + i) : zeros();
        store(interleave_narrowed(load(panel[row] + i), second), spare[row / 2] + i);
      }
    }
    panel = spare;
  }
  return panel;
}

template <bool kPaired>
HWY_INLINE Left as_left_transposed(Panel panel, int64_t depth, int64_t rows, Panel spare) {
  const Panel ready = as_right<kPaired>(panel, depth, rows, spare);
  return {ready.data, 1, ready.stride};
}

// Computes one tile of the result, keeping its sums in registers for the whole depth.
template <bool kPaired, int kRows, int kVectors>
HWY_INLINE void multiply_tile(const Product& p, int64_t row, int64_t column) {
  Vector sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int r = i / kVectors, v = i % kVectors;
    sums[r][v] = p.add ? load(p.c[row + r] + column + v * lanes()) : zeros();
  }
  const float* a = p.a.data + row * p.a.row_stride;
  const float* b = p.b.data + column;
  for (int64_t k = 0; k < p.depth; k += kPaired ? 2 : 1, a += p.a.column_stride, b += p.b.stride) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int r = i / kVectors, v = i % kVectors;
      const Vector left = splat(a[r * p.a.row_stride]), right = load(b + v * lanes());
      if constexpr (kPaired) {
        sums[r][v] = add_pair_products(left, right, sums[r][v]);
      } else {
        sums[r][v] = hn::MulAdd(left, right, sums[r][v]);
      }
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int r = i / kVectors, v = i % kVectors;
    store(sums[r][v], p.c[row + r] + column + v * lanes());
  }
}

template <bool kPaired, int kVectors>
HWY_INLINE void multiply_columns(const Product& p, int64_t column) {
  int64_t row = 0;
  for (; row + 6 <= p.rows; row += 6) multiply_tile<kPaired, 6, kVectors>(p, row, column);
  for (; row + 2 <= p.rows; row += 2) multiply_tile<kPaired, 2, kVectors>(p, row, column);
  if (row < p.rows) multiply_tile<kPaired, 1, kVectors>(p, row, column);
}

// The argument is passed by value so that the compiler knows that stores cannot alias it, and keeps its
// fields in registers.
template <bool kPaired>
HWY_NOINLINE void multiply(const Product p) {
  // Six rows of sums, one row of b and one element of a must fit in the vector registers. x86 has 16 of those
  // without AVX-512, and the other targets have 32.
  constexpr int kVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
  int64_t column = 0;
  for (; column + (kVectors - 1) * lanes() < p.columns; column += kVectors * lanes()) {
    multiply_columns<kPaired, kVectors>(p, column);
  }
  for (; column < p.columns; column += lanes()) multiply_columns<kPaired, 1>(p, column);
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
