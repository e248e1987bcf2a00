#include "trainer/kernels/cpu/convolution.h"

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/convolution.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// Returns how many rows of its own sequence a row meets, counting itself.
HWY_INLINE int64_t reach_of(const Convolve& k, int64_t row) {
  if (!k.backward) return std::min(k.tap_count, k.positions[row] + 1);
  int64_t reach = 1;
  while (reach < k.tap_count && row + reach < k.rows.count && k.positions[row + reach] > 0) ++reach;
  return reach;
}

void convolve_chunk(const Convolve& k, const Chunk& chunk) {
  const int64_t width = k.rows.width, step = k.backward ? width : -width;
  for_each_row(k.rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const T* x = static_cast<const T*>(k.x) + row * width;
    const T* last_tap = static_cast<const T*>(k.taps) + (k.tap_count - 1) * width;
    const int64_t reach = reach_of(k, row);
    for_each_part(0, width, [&](Part part) STRAIN_LOOP {
      Vector sum = zeros();
      for (int64_t lag = 0; lag < reach; ++lag)
        sum = hn::MulAdd(load(x + lag * step, part), load(last_tap - lag * width, part), sum);
      store(sum, static_cast<T*>(k.y) + row * width, part);
    });
  });
}

void sum_tap_gradient(const ConvolveTapGradient& k, const Chunk& block) {
  const int64_t width = k.rows.width;
  float* sums = k.sums + block.index * k.tap_count * width;
  std::fill_n(sums, k.tap_count * width, 0.0F);
  for_each_row(k.rows, block, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const T* dy = static_cast<const T*>(k.dy) + row * width;
    for (int64_t lag = 0; lag < k.tap_count && lag <= k.positions[row]; ++lag) {
      const T* x = static_cast<const T*>(k.x) + (row - lag) * width;
      float* sum = sums + (k.tap_count - 1 - lag) * width;
      for_each_part(0, width, [&](Part part) STRAIN_LOOP {
        store(hn::MulAdd(load(dy, part), load(x, part), load(sum, part)), sum, part);
      });
    }
  });
}

void convolve_step_chunk(const ConvolveStep& k, const Chunk& chunk) {
  const int64_t width = k.rows.width, kept = k.tap_count - 1;
  for_each_row(k.rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    T* history = static_cast<T*>(k.history) + row * kept * width;
    const T* x = static_cast<const T*>(k.x) + row * width;
    for_each_part(0, width, [&](Part part) STRAIN_LOOP {
      Vector sum = zeros();
      for (int64_t tap = 0; tap <= kept; ++tap) {
        const Vector values = load(tap < kept ? history + tap * width : x, part);
        sum = hn::MulAdd(values, load(static_cast<const T*>(k.taps) + tap * width, part), sum);
        if (tap > 0) store(values, history + (tap - 1) * width, part);
      }
      store(sum, static_cast<T*>(k.y) + row * width, part);
    });
  });
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {

HWY_EXPORT(convolve_chunk);
HWY_EXPORT(sum_tap_gradient);
HWY_EXPORT(convolve_step_chunk);

void run(const Convolve& k) {
  for_each_chunk(k.rows.count, rows_per_chunk(k.rows.width), [&](const Chunk& chunk) {
    HWY_DYNAMIC_DISPATCH(convolve_chunk)(k, chunk);
  });
}

void run(const ConvolveTapGradient& k) {
  for_each_chunk(k.rows.count, ConvolveTapGradient::kBlockRows, [&](const Chunk& block) {
    HWY_DYNAMIC_DISPATCH(sum_tap_gradient)(k, block);
  });
}

void run(const ConvolveStep& k) {
  for_each_chunk(k.rows.count, rows_per_chunk(k.rows.width), [&](const Chunk& chunk) {
    HWY_DYNAMIC_DISPATCH(convolve_step_chunk)(k, chunk);
  });
}

}  // namespace strain::cpu
#endif
