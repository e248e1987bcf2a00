#include "trainer/kernels/cpu/thin_product.h"

#include <hwy/aligned_allocator.h>

#include <cstring>

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/thin_product.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// A vector's lanes run along the depth, so neither operand is transposed. A tile has a vector of sums for
// each of its elements, and those must fit in the registers beside one vector for each row and one of
// weights.
constexpr int kTileRows = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 3 : 4;
constexpr int kTileColumns = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 4 : 6;
constexpr int kTileNumel = kTileRows * kTileColumns;

// A tile's weights for this much of the depth stay in the L1 cache while all rows are multiplied by them.
constexpr int64_t kStripDepth = 768;
constexpr int64_t kTaskColumns = 96, kLineBytes = 64;

// Adds the sum of vector i's lanes to totals[i], which is padded to whole vectors. Each level adds adjacent
// lanes, and so halves the number of vectors.
template <int kCount, int kLanesLeft = kLanes>
HWY_INLINE void add_lane_sums(const Vector (&vectors)[kCount], float* totals) {
  if constexpr (kLanesLeft == 1) {
#pragma GCC unroll 24
    for (int64_t i = 0; i < kCount; ++i)
      store(hn::Add(load(totals + i * kLanes), vectors[i]), totals + i * kLanes);
  } else {
#if HWY_TARGET != HWY_SCALAR
    Vector halved[(kCount + 1) / 2];
#pragma GCC unroll 12
    for (int i = 0; i < kCount; i += 2) {
      const Vector next = vectors[std::min(i + 1, kCount - 1)];
      halved[i / 2] =
          hn::Add(hn::ConcatEven(Floats(), next, vectors[i]), hn::ConcatOdd(Floats(), next, vectors[i]));
    }
    add_lane_sums<(kCount + 1) / 2, kLanesLeft / 2>(halved, totals);
#endif
  }
}

// Memory that is prefetched while a GEMM runs.
struct Prefetch {
  const char* next;
  int64_t step_bytes;
};

// Adds to a tile's totals, row by row. Both operands must be padded with zeros to whole vectors.
HWY_NOINLINE void add_tile(Panel x, const float* weights, int64_t weights_stride, int64_t depth,
                           float* totals, Prefetch& prefetch) {
  Vector sums[kTileNumel];
#pragma GCC unroll 24
  for (Vector& sum : sums) sum = zeros();
  const char* ahead = prefetch.next;
  const int64_t step_bytes = prefetch.step_bytes;
  for (int64_t k = 0; k < depth; k += lanes()) {
    for (int64_t byte = 0; byte < step_bytes; byte += kLineBytes)
      __builtin_prefetch(ahead + byte, /*rw=*/0, /*locality=*/2);
    ahead += step_bytes;
    Vector rows[kTileRows];
#pragma GCC unroll 4
    for (int row = 0; row < kTileRows; ++row) rows[row] = load(x[row] + k);
#pragma GCC unroll 6
    for (int column = 0; column < kTileColumns; ++column) {
      const Vector weight = load(weights + column * weights_stride + k);
#pragma GCC unroll 4
      for (int row = 0; row < kTileRows; ++row) {
        Vector& sum = sums[row * kTileColumns + column];
        sum = hn::MulAdd(rows[row], weight, sum);
      }
    }
  }
  prefetch.next = ahead;
  add_lane_sums(sums, totals);
}

// Sums the tiles of all rows for `columns`, with a row of `totals` for each tile. The next columns' weights
// follow in memory, and are prefetched evenly over this work.
template <class T>
void sum_tiles(const ThinProduct& p, Panel x, Part columns, Panel strip, Panel totals) {
  const T* weights = static_cast<const T*>(p.weights) + columns.first * p.depth;
  const int64_t tiles = chunk_count(p.rows, kTileRows);
  const int64_t next_count = std::min<int64_t>(kTileColumns, p.columns - columns.first - columns.count);
  Prefetch prefetch{reinterpret_cast<const char*>(weights + columns.count * p.depth),
                    next_count * p.depth * int64_t{sizeof(T)} / (tiles * chunk_count(p.depth, lanes()))};
  std::fill(totals[0], totals[tiles], 0.0F);
  for (int64_t k = 0; k < p.depth; k += kStripDepth) {
    const int64_t depth = std::min(kStripDepth, p.depth - k);
    const bool is_in_place =
        std::is_same_v<T, float> && columns.count == kTileColumns && depth % lanes() == 0;
    if (!is_in_place) read_panel(weights + k, p.depth, {columns.count, depth}, strip);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      add_tile({x[tile * kTileRows] + k, x.stride},
               is_in_place ? reinterpret_cast<const float*>(weights + k) : strip.data,
               is_in_place ? p.depth : strip.stride, depth, totals[tile], prefetch);
    }
  }
}

template <class T>
void compute_columns(const ThinProduct& p, Panel x, const Chunk& task) {
  const int64_t count = task.end - task.begin;
  const auto [strip, totals, sums] = scratch_panels(
      {{kTileColumns, kStripDepth}, {chunk_count(p.rows, kTileRows), kTileNumel}, {p.rows, kTaskColumns}});
  for (int64_t first = 0; first < count; first += kTileColumns) {
    sum_tiles<T>(p, x, {task.begin + first, std::min<int64_t>(kTileColumns, count - first)}, strip, totals);
    for (int64_t row = 0; row < p.rows; ++row)
      std::memcpy(sums[row] + first, totals[row / kTileRows] + row % kTileRows * kTileColumns,
                  kTileColumns * sizeof(float));
  }
  const T* bias = p.bias == nullptr ? nullptr : static_cast<const T*>(p.bias) + task.begin;
  for (int64_t row = 0; row < p.rows; ++row) {
    const float* from = sums[row];
    T* out = static_cast<T*>(p.out) + row * p.columns + task.begin;
    for_each_part(0, count, [&](Part part) STRAIN_LOOP {
      const Vector sum = load(from + part.first);
      store(bias == nullptr ? sum : hn::Add(sum, load(bias, part)), out, part);
    });
  }
}

template <class T>
void multiply_thin_as(const ThinProduct& p) {
  const Shape shape{chunk_count(p.rows, kTileRows) * kTileRows, p.depth};
  const auto memory = hwy::AllocateAligned<float>(shape.rows * shape.stride());
  if (!memory) throw std::bad_alloc();
  const Panel x{memory.get(), shape.stride()};
  read_panel(static_cast<const T*>(p.x), p.depth, {p.rows, p.depth}, x);
  std::fill(x[p.rows], x[shape.rows], 0.0F);
  for_each_chunk(p.columns, kTaskColumns, [&](const Chunk& task) { compute_columns<T>(p, x, task); });
}

void multiply_thin_here(const ThinProduct& p) {
  with_type(p.dtype, [&]<class T>(T) { multiply_thin_as<T>(p); });
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {

HWY_EXPORT(multiply_thin_here);

void multiply_thin(const ThinProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_thin_here)(product); }

}  // namespace strain::cpu
#endif
