#include "trainer/ops/delta_slabs.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "trainer/kernels/cpu/processor.h"

namespace strain::ops {
namespace {

// The rows of one sequence that lie in one slab.
struct SlabPiece {
  int64_t begin, end;

  int64_t chunks() const { return cpu::chunk_count(end - begin, kDeltaChunkRows); }
};

// Numbers the chunks, and uploads all the indices in one copy.
void index_chunks(DeltaSlab& slab, std::span<const SlabPiece> pieces, at::Device device) {
  std::vector<size_t> by_length(pieces.size());
  std::iota(by_length.begin(), by_length.end(), 0);
  std::ranges::stable_sort(by_length, std::greater(), [&](size_t i) { return pieces[i].chunks(); });
  slab.step_starts.assign(pieces[by_length[0]].chunks() + 1, 0);
  for (const SlabPiece& piece : pieces) {
    for (int64_t step = 0; step < piece.chunks(); ++step) ++slab.step_starts[step + 1];
  }
  std::partial_sum(slab.step_starts.begin(), slab.step_starts.end(), slab.step_starts.begin());

  const int64_t chunks = slab.chunks(), cells = chunks * kDeltaChunkRows, count = std::ssize(pieces);
  const std::array sizes{cells, cells, slab.rows, chunks, chunks, count, count};
  std::vector<int64_t> all(std::reduce(sizes.begin(), sizes.end()));
  int64_t *row_of_cell = all.data(), *is_real = row_of_cell + cells, *cell_of_row = is_real + cells;
  int64_t *previous = cell_of_row + slab.rows, *next = previous + chunks;
  int64_t *first_chunks = next + chunks, *last_chunks = first_chunks + count;
  for (int64_t place = 0; place < count; ++place) {
    const size_t i = by_length[place];
    const auto chunk_at = [&](int64_t step) { return slab.step_starts[step] + place; };
    const int64_t last = pieces[i].chunks() - 1;
    first_chunks[i] = chunk_at(0);
    last_chunks[i] = chunk_at(last);
    previous[chunk_at(0)] = chunks + (i == 0 && slab.continues ? 1 : 0);
    next[chunk_at(last)] = chunks + (i + 1 == pieces.size() && slab.is_continued ? 1 : 0);
    for (int64_t step = 0; step <= last; ++step) {
      if (step > 0) previous[chunk_at(step)] = chunk_at(step - 1);
      if (step < last) next[chunk_at(step)] = chunk_at(step + 1);
      for (int64_t offset = 0; offset < kDeltaChunkRows; ++offset) {
        const int64_t cell = chunk_at(step) * kDeltaChunkRows + offset;
        const int64_t row = pieces[i].begin + step * kDeltaChunkRows + offset;
        row_of_cell[cell] = std::min(row, pieces[i].end - 1);
        is_real[cell] = row < pieces[i].end ? 1 : 0;
        if (row < pieces[i].end) cell_of_row[row - slab.first_row] = cell;
      }
    }
  }
  const std::vector<at::Tensor> parts = upload(all, device).split_with_sizes(sizes);
  std::tie(slab.row_of_cell, slab.is_real, slab.cell_of_row, slab.previous, slab.next, slab.first_chunks,
           slab.last_chunks) = std::tie(parts[0], parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]);
}

}  // namespace

std::vector<DeltaSlab> cut_into_slabs(const Sequences& sequences, int64_t most_chunks, at::Device device) {
  const std::span<const int64_t> starts = sequences.starts();
  std::vector<DeltaSlab> slabs;
  for (int64_t sequence = 0, row = 0; sequence < sequences.count();) {
    DeltaSlab slab{.first_row = row, .first_sequence = sequence, .continues = row > starts[sequence]};
    std::vector<SlabPiece> pieces;
    for (int64_t room = most_chunks; room > 0 && sequence < sequences.count();
         room -= pieces.back().chunks()) {
      TORCH_INTERNAL_ASSERT(sequences.length(sequence) > 0);
      pieces.push_back({row, std::min(starts[sequence + 1], row + room * kDeltaChunkRows)});
      row = pieces.back().end;
      slab.is_continued = row < starts[sequence + 1];
      if (!slab.is_continued) ++sequence;
    }
    slab.rows = row - slab.first_row;
    index_chunks(slab, pieces, device);
    slabs.push_back(std::move(slab));
  }
  return slabs;
}

}  // namespace strain::ops
