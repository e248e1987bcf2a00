// SIMD helpers for the Highway kernels, which compute in fp32 whatever type the arrays hold. Like every
// "-inl.h" file, this one is compiled once per instruction set.
#if defined(STRAIN_KERNELS_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRAIN_KERNELS_VECTOR_INL_H
#undef STRAIN_KERNELS_VECTOR_INL_H
#else
#define STRAIN_KERNELS_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <limits>

#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/element.h"
#include "trainer/kernels/rows.h"

// Marks a lambda that is a kernel's inner loop, so that it is inlined and built for the current instruction
// set.
#define STRAIN_LOOP HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Words = hn::RebindToUnsigned<Floats>;
using Ints = hn::RebindToSigned<Floats>;
using Halves = hn::Rebind<uint16_t, Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr int64_t kMaxLanes = 16;
inline constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

HWY_INLINE int64_t lanes() { return static_cast<int64_t>(hn::Lanes(Floats())); }
HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector zeros() { return hn::Zero(Floats()); }
HWY_INLINE float sum_of(Vector values) { return hn::GetLane(hn::SumOfLanes(Floats(), values)); }
HWY_INLINE float max_of(Vector values) { return hn::GetLane(hn::MaxOfLanes(Floats(), values)); }

// The range of a row that one vector covers. It fills all the lanes, except at the end of the row.
struct Part {
  int64_t first, count;
};

template <class Body>
HWY_INLINE void for_each_part(int64_t begin, int64_t end, Body body) {
  for (; begin + lanes() <= end; begin += lanes()) body(Part{begin, lanes()});
  if (begin < end) body(Part{begin, end - begin});
}

// Calls body(T{}, row) for each row of the chunk.
template <class Body>
void for_each_row(const Rows& rows, const Chunk& chunk, Body body) {
  with_type(rows.dtype, [&](auto type) HWY_ATTR {
    for (int64_t row = chunk.begin; row < chunk.end; ++row) body(type, row);
  });
}

// Returns `values` with `filler` in the lanes beyond the end of the part.
HWY_INLINE Vector within(Part part, Vector values, float filler) {
  if (part.count == lanes()) return values;
  return hn::IfThenElse(hn::FirstN(Floats(), part.count), values, splat(filler));
}

HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }

HWY_INLINE Vector load(const Bf16* from) {
  const auto halves = hn::LoadU(Halves(), reinterpret_cast<const uint16_t*>(from));
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves)));
}

HWY_INLINE void store(Vector values, float* to) { hn::StoreU(values, Floats(), to); }

// Rounds to nearest even, like narrow() in float16.h. Highway 1.0's own conversion truncates.
HWY_INLINE void store(Vector values, Bf16* to) {
  const Vector quiet = hn::BitCast(Floats(), hn::Set(Words(), 0x7fc00000));
  const auto bits = hn::BitCast(Words(), hn::IfThenElse(hn::IsNaN(values), quiet, values));
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(Words(), 0x7fff)), odd));
  hn::StoreU(hn::DemoteTo(Halves(), hn::BitCast(Ints(), rounded)), Halves(), reinterpret_cast<uint16_t*>(to));
}

// On targets with no fp16 conversion instructions, Highway 1.0 truncates and loses infinities, so those
// targets convert one element at a time.
inline constexpr bool kConvertsFp16 = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;
using Fp16s = hn::Rebind<hwy::float16_t, Floats>;

HWY_INLINE Vector load(const Fp16* from) {
  if (kConvertsFp16)
    return hn::PromoteTo(Floats(), hn::LoadU(Fp16s(), reinterpret_cast<const hwy::float16_t*>(from)));
  float wide[kMaxLanes];
  for (int64_t i = 0; i < lanes(); ++i) wide[i] = widen(from[i]);
  return load(wide);
}

HWY_INLINE void store(Vector values, Fp16* to) {
  if (kConvertsFp16)
    return hn::StoreU(hn::DemoteTo(Fp16s(), values), Fp16s(), reinterpret_cast<hwy::float16_t*>(to));
  float wide[kMaxLanes];
  store(values, wide);
  for (int64_t i = 0; i < lanes(); ++i) narrow(wide[i], to[i]);
}

// Loads a part of a row without reading beyond it. The remaining lanes are zero.
template <class T>
HWY_INLINE Vector load(const T* row, Part part) {
  if (part.count == lanes()) return load(row + part.first);
  T padded[kMaxLanes] = {};
  std::copy_n(row + part.first, part.count, padded);
  return load(padded);
}

template <class T>
HWY_INLINE void store(Vector values, T* row, Part part) {
  if (part.count == lanes()) return store(values, row + part.first);
  T padded[kMaxLanes];
  store(values, padded);
  std::copy_n(padded, part.count, row + part.first);
}

// Returns exp(x) for x <= 0, in half the time of Highway's Exp. Below -40 it returns zero: such results are
// far smaller than fp32's rounding error at 1, and would lead to subnormal products, which are slow. A NaN
// input gives NaN.
HWY_INLINE Vector exp_or_zero(Vector x) {
  // Split x into n ln 2 + r. Adding 1.5 x 2^23 rounds n to an integer and leaves it in the lowest mantissa
  // bits.
  const Vector shifted = hn::MulAdd(x, splat(1.44269504F), splat(0x1.8p23F));
  const Vector n = hn::Sub(shifted, splat(0x1.8p23F));
  const Vector r = hn::NegMulAdd(n, splat(1.42860677e-6F), hn::NegMulAdd(n, splat(0.693145752F), x));
  Vector series = splat(1.0F / 5040);
#pragma GCC unroll 7
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = hn::MulAdd(series, r, splat(term));
  const auto two_to_n = hn::ShiftLeft<23>(hn::Add(hn::BitCast(Words(), shifted), hn::Set(Words(), 127)));
  const auto negligible = hn::Lt(x, splat(-40));
  return hn::Mul(hn::IfThenZeroElse(negligible, series),
                 hn::IfThenZeroElse(negligible, hn::BitCast(Floats(), two_to_n)));
}

// The vector version of tanh_of() in element.h.
HWY_INLINE Vector tanh_of(Vector x) {
  const Vector one = splat(1), size = hn::Abs(x), square = hn::Mul(x, x);
  Vector series = splat(kTanh9);
#pragma GCC unroll 3
  for (const float term : {kTanh7, kTanh5, kTanh3}) series = hn::MulAdd(series, square, splat(term));
  const Vector small = exp_or_zero(hn::Mul(size, splat(-2)));
  return hn::IfThenElse(hn::Lt(size, splat(kTanhSeriesEnd)), hn::MulAdd(hn::Mul(x, square), series, x),
                        hn::CopySign(hn::Div(hn::Sub(one, small), hn::Add(one, small)), x));
}

// Applies dropout to one row. It is the vector version of draw() in random.h.
class RowDropout {
 public:
  RowDropout(const Dropout& dropout, int64_t row, uint64_t head = 0)
      : key_(dropout.rate > 0 ? derive(dropout.key(row), head) : 0),
        threshold_(dropout.threshold()),
        scale_(dropout.kept_scale()) {}

  HWY_INLINE Vector operator()(Vector values, int64_t first_column) const {
    if (threshold_ == 0) return values;
    const auto start = static_cast<uint32_t>(key_ + first_column);
    auto x = hn::Mul(hn::Add(hn::Iota(Words(), 0), word(start)), word(kDrawFirst));
    x = hn::Mul(hn::Xor(hn::Xor(x, hn::ShiftRight<16>(x)), word(key_ >> 32)), word(kDrawSecond));
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), word(kDrawThird));
    const auto dropped = hn::Lt(hn::BitCast(Ints(), hn::ShiftRight<1>(x)), hn::Set(Ints(), threshold_));
    return hn::IfThenZeroElse(hn::RebindMask(Floats(), dropped), hn::Mul(values, splat(scale_)));
  }

 private:
  static HWY_INLINE hn::Vec<Words> word(uint32_t value) { return hn::Set(Words(), value); }

  uint64_t key_;
  int32_t threshold_;
  float scale_;
};

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
