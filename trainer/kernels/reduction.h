// The arithmetic for summing gradients across ranks. The CUDA kernels in cuda/reduction.cu call these
// functions.
#pragma once

#include "trainer/kernels/cuda/pack.h"
#include "trainer/kernels/element.h"

namespace strain {

// Each thread handles a pack of this many elements, which is one 16-byte load of a 16-bit type. Every count
// and stride below must be a multiple of it, and every array must be aligned to 16 bytes.
inline constexpr int kPackNumel = 8;

template <class T>
using TermPack = cuda::Pack<T, kPackNumel>;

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
  TermPack<T> pack = static_cast<const TermPack<T>*>(sum.own)[first / kPackNumel];
  for (int i = 0; i < kPackNumel; ++i) totals[i] = widen(pack.at[i]);
  for (int other = 0; other < sum.other_count; ++other) {
    pack = static_cast<const TermPack<T>*>(sum.others)[(other * sum.other_stride + first) / kPackNumel];
    for (int i = 0; i < kPackNumel; ++i) totals[i] += widen(pack.at[i]);
  }
  for (int i = 0; i < kPackNumel; ++i) narrow(totals[i] * sum.factor, pack.at[i]);
  static_cast<TermPack<T>*>(sum.out)[first / kPackNumel] = pack;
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
  const TermPack<From> from = static_cast<const TermPack<From>*>(conversion.from)[source / kPackNumel];
  TermPack<To> to;
  for (int i = 0; i < kPackNumel; ++i) narrow(widen(from.at[i]), to.at[i]);
  static_cast<TermPack<To>*>(conversion.to)[first / kPackNumel] = to;
}

}  // namespace strain
