// A panel is an fp32 copy of a block of a matrix, small enough to stay in the CPU cache.
#if defined(STRAIN_KERNELS_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRAIN_KERNELS_PANEL_INL_H
#undef STRAIN_KERNELS_PANEL_INL_H
#else
#define STRAIN_KERNELS_PANEL_INL_H
#endif

#include <array>
#include <bit>
#include <memory>
#include <vector>

#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// A row-major matrix whose rows are padded to a whole number of vectors.
struct Panel {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
};

struct Shape {
  int64_t rows, columns;

  // The stride is an odd number of cache lines. With an even one, the elements of a column would map to only
  // a few cache sets and evict each other.
  int64_t stride() const { return (chunk_count(columns, kMaxLanes) | 1) * kMaxLanes; }
};

// Returns uninitialized panels in this thread's scratch memory. They are valid until the next call.
template <size_t kCount>
std::array<Panel, kCount> scratch_panels(const Shape (&shapes)[kCount]) {
  thread_local std::vector<float> memory;
  size_t numel = kMaxLanes;
  for (const Shape& shape : shapes) numel += shape.rows * shape.stride();
  if (memory.size() < numel) memory.resize(numel);
  void* start = memory.data();
  size_t room = numel * sizeof(float);
  auto* next = static_cast<float*>(std::align(kMaxLanes * sizeof(float), 1, start, room));
  std::array<Panel, kCount> panels;
  for (size_t i = 0; i < kCount; ++i) {
    panels[i] = {next, shapes[i].stride()};
    next += shapes[i].rows * shapes[i].stride();
  }
  return panels;
}

// Copies a block into a panel as fp32, padding each row's last vector with zeros.
template <class T>
void read_panel(const T* from, int64_t stride, Shape shape, Panel to) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    for_each_part(0, shape.columns, [&](Part part) STRAIN_LOOP {
      store(load(from + row * stride, part), to[row] + part.first);
    });
  }
}

inline constexpr int kLanes = hn::MaxLanes(Floats());

HWY_INLINE void transpose([[maybe_unused]] Vector (&square)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int size = 1; size < kLanes; size *= 2) {
    Vector sorted[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      sorted[i] = hn::ConcatEven(Floats(), square[2 * i + 1], square[2 * i]);
      sorted[i + kLanes / 2] = hn::ConcatOdd(Floats(), square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = sorted[i];
  }
#endif
}

// Works like read_panel(), but stores the transpose. `shape` is the shape of `from`.
template <class T>
void read_panel_transposed(const T* from, int64_t stride, Shape shape, Panel to) {
  for_each_part(0, shape.rows, [&](Part rows) STRAIN_LOOP {
    for_each_part(0, shape.columns, [&](Part columns) STRAIN_LOOP {
      Vector square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        square[i] = i < rows.count ? load(from + (rows.first + i) * stride, columns) : zeros();
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (i < columns.count) store(square[i], to[columns.first + i] + rows.first);
      }
    });
  });
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
