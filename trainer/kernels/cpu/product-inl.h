// An fp32 matrix product for operands that already sit in the cache. A library's would pack them again, and
// compile new code for each sequence length.
#if defined(STRAIN_KERNELS_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRAIN_KERNELS_PRODUCT_INL_H
#undef STRAIN_KERNELS_PRODUCT_INL_H
#else
#define STRAIN_KERNELS_PRODUCT_INL_H
#endif

#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// A row-major matrix whose rows have room for a whole number of vectors.
struct Panel {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
};

// A product's left operand is read one element at a time, so it can be transposed for free.
struct Left {
  const float* data;
  int64_t row_stride, column_stride;
};

inline Left as_is(Panel panel) { return {panel.data, panel.stride, 1}; }
inline Left transposed(Panel panel) { return {panel.data, 1, panel.stride}; }

struct Product {
  int64_t rows, columns, depth;  // columns are rounded up to whole vectors
  Left a;
  Panel b, c;
  bool add = false;  // c += a b, rather than c = a b
};

// The sums of one tile stay in registers.
template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(const Product& p, int64_t row, int64_t column) {
  Vector sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int r = i / kVectors, v = i % kVectors;
    sums[r][v] = p.add ? load(p.c[row + r] + column + v * lanes()) : zeros();
  }
  const float* a = p.a.data + row * p.a.row_stride;
  const float* b = p.b.data + column;
  for (int64_t k = 0; k < p.depth; ++k, a += p.a.column_stride, b += p.b.stride) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int r = i / kVectors, v = i % kVectors;
      sums[r][v] = hn::MulAdd(splat(a[r * p.a.row_stride]), load(b + v * lanes()), sums[r][v]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int r = i / kVectors, v = i % kVectors;
    store(sums[r][v], p.c[row + r] + column + v * lanes());
  }
}

template <int kVectors>
HWY_INLINE void multiply_columns(const Product& p, int64_t column) {
  int64_t row = 0;
  for (; row + 6 <= p.rows; row += 6) multiply_tile<6, kVectors>(p, row, column);
  for (; row + 2 <= p.rows; row += 2) multiply_tile<2, kVectors>(p, row, column);
  if (row < p.rows) multiply_tile<1, kVectors>(p, row, column);
}

// The argument is a copy, so that no store can be taken to change it.
inline HWY_NOINLINE void multiply(const Product p) {
  // Six rows of sums, a row of b and one element of a must fit 16 registers, or 32.
  constexpr int kVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
  int64_t column = 0;
  for (; column + (kVectors - 1) * lanes() < p.columns; column += kVectors * lanes()) {
    multiply_columns<kVectors>(p, column);
  }
  for (; column < p.columns; column += lanes()) multiply_columns<1>(p, column);
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
