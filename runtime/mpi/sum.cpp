#include "runtime/mpi/sum.h"

#include <cstring>

#include "runtime/float16.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/mpi/sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace strain::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Terms = std::span<const std::byte* const>;

// Loads and stores one SIMD vector of a buffer. The last piece may be shorter, and is padded with zeros.
template <class D>
struct Piece {
  using Lane = hn::TFromD<D>;
  size_t offset;
  size_t bytes;

  HWY_INLINE hn::Vec<D> load(const std::byte* buffer) const {
    if (bytes == hn::Lanes(D()) * sizeof(Lane))
      return hn::LoadU(D(), reinterpret_cast<const Lane*>(buffer + offset));
    Lane padded[hn::MaxLanes(D())] = {};
    std::memcpy(padded, buffer + offset, bytes);
    return hn::LoadU(D(), padded);
  }

  HWY_INLINE void store(hn::Vec<D> value, std::byte* buffer) const {
    if (bytes == hn::Lanes(D()) * sizeof(Lane))
      return hn::StoreU(value, D(), reinterpret_cast<Lane*>(buffer + offset));
    Lane padded[hn::MaxLanes(D())];
    hn::StoreU(value, D(), padded);
    std::memcpy(buffer + offset, padded, bytes);
  }
};

template <class D>
HWY_INLINE void sum_piece(Terms terms, std::byte* out, Piece<D> piece, double factor) {
  auto total = piece.load(terms[0]);
  for (const std::byte* term : terms.subspan(1)) total = hn::Add(total, piece.load(term));
  piece.store(hn::Mul(total, hn::Set(D(), static_cast<hn::TFromD<D>>(factor))), out);
}

using Words = hn::ScalableTag<uint32_t>;
using Floats = hn::ScalableTag<float>;

// A word holds two bf16 values, and each becomes a float by a shift or a mask, with no shuffle.
HWY_INLINE hn::Vec<Floats> lower(hn::Vec<Words> pairs) {
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs));
}
HWY_INLINE hn::Vec<Floats> upper(hn::Vec<Words> pairs) {
  return hn::BitCast(Floats(), hn::And(pairs, hn::Set(Words(), 0xffff0000)));
}

// Rounds each float to bf16, in the lower half of its word. A NaN stays a NaN, because one that comes from
// bf16 terms has no low bits that could carry.
HWY_INLINE hn::Vec<Words> rounded(hn::Vec<Floats> value) {
  const auto bits = hn::BitCast(Words(), value);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
  return hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(Words(), 0x7fff)));
}

HWY_INLINE void sum_piece(Terms terms, std::byte* out, Piece<Words> piece, double factor) {
  const auto first = piece.load(terms[0]);
  auto low = lower(first);
  auto high = upper(first);
  for (const std::byte* term : terms.subspan(1)) {
    const auto pairs = piece.load(term);
    low = hn::Add(low, lower(pairs));
    high = hn::Add(high, upper(pairs));
  }
  const auto times = hn::Set(Floats(), static_cast<float>(factor));
  piece.store(hn::Or(rounded(hn::Mul(low, times)), hn::ShiftLeft<16>(rounded(hn::Mul(high, times)))), out);
}

template <class D>
void sum_pieces(Terms terms, std::byte* out, size_t bytes, double factor) {
  const size_t step = hn::Lanes(D()) * sizeof(hn::TFromD<D>);
  size_t offset = 0;
  for (; offset + step <= bytes; offset += step) sum_piece(terms, out, Piece<D>{offset, step}, factor);
  if (offset < bytes) sum_piece(terms, out, Piece<D>{offset, bytes - offset}, factor);
}

// This is not vectorised: fp16 is meant for GPUs, and on a CPU it only serves to try out a configuration.
void sum_fp16(Terms terms, std::byte* out, size_t numel, double factor) {
  for (size_t i = 0; i < numel; ++i) {
    float total = 0;
    for (const std::byte* term : terms) total += widen(reinterpret_cast<const Fp16*>(term)[i]);
    narrow(total * static_cast<float>(factor), reinterpret_cast<Fp16*>(out)[i]);
  }
}

void sum(Terms terms, std::byte* out, size_t bytes, DType dtype, double factor) {
  switch (dtype) {
    case DType::kBf16:
      return sum_pieces<Words>(terms, out, bytes, factor);
    case DType::kFp16:
      return sum_fp16(terms, out, bytes / sizeof(Fp16), factor);
    case DType::kFp32:
      return sum_pieces<Floats>(terms, out, bytes, factor);
    case DType::kFp64:
      return sum_pieces<hn::ScalableTag<double>>(terms, out, bytes, factor);
  }
}

}  // namespace
}  // namespace strain::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain {

HWY_EXPORT(sum);

void sum_in_order(std::span<const std::byte* const> terms, std::byte* out, int64_t numel, DType dtype,
                  double factor) {
  HWY_DYNAMIC_DISPATCH(sum)(terms, out, numel * element_bytes(dtype), dtype, factor);
}

}  // namespace strain
#endif
