// The arithmetic for summing gradients across ranks. The CUDA kernels in cuda/reduction.cu call these
// functions.
#pragma once

#include "trainer/kernels/element.h"

namespace strain {

// Each thread handles a pack of this many elements, which is one 16-byte load of a 16-bit type. Every count
// and stride below must be a multiple of it, and every array must be aligned to 16 bytes.
inline constexpr int kPackNumel = 8;

template <class T>
struct alignas(16) Pack {
  T values[kPackNumel];
};

// Describes out = (own + others[0] + others[1] + ...) x factor. The terms are added in that order in fp32,
// and the result is rounded once. `out` may alias `own`.
struct TermSum {
  DType dtype;
  int64_t numel;
  const void* own;
  const void* others;
  int other_count;
  int64_t other_stride;
  float factor;
  void* out;
};

// Computes the pack that starts at element `first`.
template <class T>
STRAIN_ELEMENT void sum_terms_at(const TermSum& sum, int64_t first) {
  float totals[kPackNumel];
  Pack<T> pack = static_cast<const Pack<T>*>(sum.own)[first / kPackNumel];
  for (int i = 0; i < kPackNumel; ++i) totals[i] = widen(pack.values[i]);
  for (int other = 0; other < sum.other_count; ++other) {
    pack = static_cast<const Pack<T>*>(sum.others)[(other * sum.other_stride + first) / kPackNumel];
    for (int i = 0; i < kPackNumel; ++i) totals[i] += widen(pack.values[i]);
  }
  for (int i = 0; i < kPackNumel; ++i) narrow(totals[i] * sum.factor, pack.values[i]);
  static_cast<Pack<T>*>(sum.out)[first / kPackNumel] = pack;
}

// Describes a type conversion from rows that are `from_stride` elements apart to contiguous rows.
struct RowConversion {
  int64_t rows;
  int64_t width;
  const void* from;
  DType from_dtype;
  int64_t from_stride;
  void* to;
  DType to_dtype;
};

// Computes the pack that starts at element `first` of the result.
template <class From, class To>
STRAIN_ELEMENT void convert_rows_at(const RowConversion& conversion, int64_t first) {
  const int64_t source = first / conversion.width * conversion.from_stride + first % conversion.width;
  const Pack<From> from = static_cast<const Pack<From>*>(conversion.from)[source / kPackNumel];
  Pack<To> to;
  for (int i = 0; i < kPackNumel; ++i) narrow(widen(from.values[i]), to.values[i]);
  static_cast<Pack<To>*>(conversion.to)[first / kPackNumel] = to;
}

}  // namespace strain
