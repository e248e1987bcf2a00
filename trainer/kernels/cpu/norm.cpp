#include "trainer/kernels/cpu/norm.h"

#include <vector>

#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/cpu/shard.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/norm.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// The statistics that normalise a row, as (x - mean) * scale. The mean is 0 for RMSNorm.
struct Moments {
  float mean, scale;
};

template <class T>
HWY_INLINE Moments moments_of(const T* x, int64_t width, const Norm& norm) {
  Vector sum = zeros(), squares = zeros();
  if (norm.bias != nullptr)
    for_each_part(0, width, [&](Part part) STRAIN_LOOP { sum = hn::Add(sum, load(x, part)); });
  const float mean = sum_of(sum) / static_cast<float>(width);
  for_each_part(0, width, [&](Part part) STRAIN_LOOP {
    const Vector value = within(part, hn::Sub(load(x, part), splat(mean)), 0);
    squares = hn::MulAdd(value, value, squares);
  });
  return {mean, 1 / std::sqrt(sum_of(squares) / static_cast<float>(width) + norm.epsilon)};
}

template <class T>
HWY_INLINE Vector normalized(const T* x, Part part, Moments moments) {
  return hn::Mul(hn::Sub(load(x, part), splat(moments.mean)), splat(moments.scale));
}

template <class T>
HWY_INLINE Vector gain_of(const Norm& norm, Part part) {
  if (norm.weight == nullptr) return splat(1);
  return hn::Add(load(static_cast<const T*>(norm.weight), part), splat(norm.offset));
}

void normalize_chunk(const Rows& rows, const void* x, const Norm& norm, void* y, const Chunk& chunk) {
  for_each_row(rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const T* in = static_cast<const T*>(x) + row * rows.width;
    const Moments moments = moments_of(in, rows.width, norm);
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      Vector value = hn::Mul(normalized(in, part, moments), gain_of<T>(norm, part));
      if (norm.bias != nullptr) value = hn::Add(value, load(static_cast<const T*>(norm.bias), part));
      store(value, static_cast<T*>(y) + row * rows.width, part);
    });
  });
}

// Computes dx = (g - n * mean(g * n)) * scale, where n is the normalised row and g = dy * weight. LayerNorm
// also subtracts mean(g) from g. The weight's gradient is added to dweight.
void normalize_backward_chunk(const Rows& rows, const void* x, const Norm& norm, const void* dy, void* dx,
                              float* dweight, const Chunk& chunk) {
  for_each_row(rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const T* in = static_cast<const T*>(x) + row * rows.width;
    const T* upstream = static_cast<const T*>(dy) + row * rows.width;
    const Moments moments = moments_of(in, rows.width, norm);
    Vector dot = zeros(), sum = zeros();
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      const Vector product = hn::Mul(load(upstream, part), normalized(in, part, moments));
      store(hn::Add(load(dweight, part), product), dweight, part);
      dot = hn::MulAdd(product, gain_of<T>(norm, part), dot);
      sum = hn::MulAdd(load(upstream, part), gain_of<T>(norm, part), sum);
    });
    const Vector along = splat(sum_of(dot) / static_cast<float>(rows.width));
    const Vector mean = splat(norm.bias != nullptr ? sum_of(sum) / static_cast<float>(rows.width) : 0);
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      const Vector g = hn::MulSub(load(upstream, part), gain_of<T>(norm, part), mean);
      store(hn::Mul(hn::NegMulAdd(normalized(in, part, moments), along, g), splat(moments.scale)),
            static_cast<T*>(dx) + row * rows.width, part);
    });
  });
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {

HWY_EXPORT(normalize_chunk);
HWY_EXPORT(normalize_backward_chunk);

void normalize(const Rows& rows, const void* x, const Norm& norm, void* y) {
  for_each_chunk(rows.count, rows_per_chunk(rows.width), [&](const Chunk& chunk) {
    HWY_DYNAMIC_DISPATCH(normalize_chunk)(rows, x, norm, y, chunk);
  });
}

void normalize_backward(const Rows& rows, const void* x, const Norm& norm, const void* dy, void* dx,
                        float* dweight) {
  const int64_t chunk_rows = std::max<int64_t>(32, rows_per_chunk(rows.width));
  const int64_t chunks = chunk_count(rows.count, chunk_rows);
  // Each chunk sums into its own copy of dweight, so threads do not race. The copies are then added in a
  // fixed order, which makes the result independent of the thread count.
  std::vector<float> parts(chunks * rows.width);
  for_each_chunk(rows.count, chunk_rows, [&](const Chunk& chunk) {
    float* part = &parts[chunk.index * rows.width];
    HWY_DYNAMIC_DISPATCH(normalize_backward_chunk)(rows, x, norm, dy, dx, part, chunk);
  });
  for (int64_t index = 0; index < chunks; ++index) {
    accumulate(dweight, &parts[index * rows.width], DType::kFp32, rows.width, index == 0);
  }
}

}  // namespace strain::cpu
#endif
