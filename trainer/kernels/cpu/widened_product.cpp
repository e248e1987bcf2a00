#include "trainer/kernels/cpu/widened_product.h"

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/widened_product.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// A strip of b is small enough to stay in the L1 and L2 caches while all the block's rows of a are multiplied
// by it.
constexpr Shape kStrip{.rows = 256, .columns = 64};

template <class T>
void read_part(Operand matrix, Part rows, Part columns, Panel to) {
  const T* from = static_cast<const T*>(matrix.data) + rows.first * matrix.row_stride +
                  columns.first * matrix.column_stride;
  if (matrix.column_stride == 1) return read_panel(from, matrix.row_stride, {rows.count, columns.count}, to);
  read_panel_transposed(from, matrix.column_stride, {columns.count, rows.count}, to);
}

template <class T>
Panel sum_block(const WidenedProduct& p, Part rows, Part columns) {
  const auto [a, b, sums] = scratch_panels({{rows.count, kStrip.rows}, kStrip, {rows.count, columns.count}});
  for (int64_t k = 0; k < p.depth; k += kStrip.rows) {
    const Part depth{k, std::min(kStrip.rows, p.depth - k)};
    read_part<T>(p.a, rows, depth, a);
    for (int64_t first = 0; first < columns.count; first += kStrip.columns) {
      const int64_t width = std::min(kStrip.columns, columns.count - first);
      read_part<T>(p.b, depth, {columns.first + first, width}, b);
      const Panel c{sums.data + first, sums.stride};
      multiply<false>({rows.count, width, depth.count, {a.data, a.stride, 1}, b, c, /*add=*/k > 0});
    }
  }
  return sums;
}

template <class T, class Out>
void write_block(const WidenedProduct& p, Part rows, Part columns, Panel sums) {
  const T* bias = p.bias == nullptr ? nullptr : static_cast<const T*>(p.bias) + columns.first;
  for (int64_t row = 0; row < rows.count; ++row) {
    Out* out = static_cast<Out*>(p.out) + (rows.first + row) * p.out_stride + columns.first;
    for_each_part(0, columns.count, [&](Part part) STRAIN_LOOP {
      Vector sum = p.depth > 0 ? load(sums[row] + part.first) : zeros();
      if (bias != nullptr) sum = hn::Add(sum, load(bias, part));
      store(p.adds ? hn::Add(sum, load(out, part)) : sum, out, part);
    });
  }
}

void multiply_block(const WidenedProduct& p, int64_t row, int64_t column, int64_t height, int64_t width) {
  const Part rows{row, std::min(height, p.rows - row)}, columns{column, std::min(width, p.columns - column)};
  with_type(p.dtype, [&]<class T>(T) {
    const Panel sums = sum_block<T>(p, rows, columns);
    with_type(p.out_dtype, [&]<class Out>(Out) { write_block<T, Out>(p, rows, columns, sums); });
  });
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {
namespace {

// Each block of the result converts its own copy of the operands. Larger blocks repeat less of that work, so
// they are as large as the cache allows.
constexpr int64_t kMaxRows = 384, kMaxColumns = 512;

// Returns the size of each part when `total` is split into `parts`, rounded up to a multiple of `tile`.
int64_t part_size(int64_t total, int64_t parts, int64_t tile) {
  return chunk_count(chunk_count(total, parts), tile) * tile;
}

}  // namespace

HWY_EXPORT(multiply_block);

void multiply_widened(const WidenedProduct& p) {
  if (p.rows == 0 || p.columns == 0) return;
  int64_t down = chunk_count(p.rows, kMaxRows), across = chunk_count(p.columns, kMaxColumns);
  // With several threads, make a few blocks per thread so that they all finish at about the same time.
  while (down * across < 4 * int64_t{thread_count() - 1})
    ++(p.rows / down > p.columns / across ? down : across);
  const int64_t height = part_size(p.rows, down, 48), width = part_size(p.columns, across, 64);
  down = chunk_count(p.rows, height);
  for_each_chunk(down * chunk_count(p.columns, width), 1, [&](const Chunk& block) {
    const int64_t row = block.index % down * height, column = block.index / down * width;
    HWY_DYNAMIC_DISPATCH(multiply_block)(p, row, column, height, width);
  });
}

void multiply_widened(std::span<const WidenedProduct> products) {
  struct Block {
    const WidenedProduct* product;
    int64_t row, column, height, width;
  };
  std::vector<Block> blocks;
  for (const WidenedProduct& p : products) {
    if (p.rows == 0 || p.columns == 0) continue;
    const int64_t height = part_size(p.rows, chunk_count(p.rows, kMaxRows), 48),
                  width = part_size(p.columns, chunk_count(p.columns, kMaxColumns), 64);
    for (int64_t column = 0; column < p.columns; column += width) {
      for (int64_t row = 0; row < p.rows; row += height) blocks.push_back({&p, row, column, height, width});
    }
  }
  for_each_chunk(std::ssize(blocks), 1, [&](const Chunk& chunk) {
    const Block& block = blocks[chunk.index];
    HWY_DYNAMIC_DISPATCH(multiply_block)(*block.product, block.row, block.column, block.height, block.width);
  });
}

}  // namespace strain::cpu
#endif
