#include "bench/roof.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/roof.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace strain::bench::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// One vector of 16-bit values corresponds to two vectors of each fp32 array. Only the gradient's lowest bit
// is added, so the state keeps its values to within rounding.
void move_arrays(const AdamArrays arrays) {
  const hn::CappedTag<uint32_t, 16> words;
  const auto lanes = static_cast<int64_t>(hn::Lanes(words));
  const auto* gradient = static_cast<const uint32_t*>(arrays.gradient);
  auto* out = static_cast<uint32_t*>(arrays.weights_out);
  for (int64_t first = 0; first < arrays.numel; first += 2 * lanes) {
    const auto pairs = hn::LoadU(words, gradient + first / 2);
    const auto bit = hn::And(pairs, hn::Set(words, 1));
    const auto touch = [&](float* array) HWY_ATTR {
      auto* at = reinterpret_cast<uint32_t*>(array + first);
      hn::StoreU(hn::Add(hn::LoadU(words, at), bit), words, at);
      hn::StoreU(hn::Add(hn::LoadU(words, at + lanes), bit), words, at + lanes);
    };
    touch(arrays.mean);
    touch(arrays.variance);
    touch(arrays.master);
    hn::StoreU(pairs, words, out + first / 2);
  }
}

}  // namespace
}  // namespace strain::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::bench {

HWY_EXPORT(move_arrays);

void move_like_adam(const AdamArrays& arrays) { HWY_DYNAMIC_DISPATCH(move_arrays)(arrays); }

}  // namespace strain::bench
#endif
