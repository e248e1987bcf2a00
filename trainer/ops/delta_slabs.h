// Lays packed sequences out as chunks, for the gated delta rule's batched products.
#pragma once

#include "trainer/kernels/delta_net.h"
#include "trainer/ops/sequences.h"

namespace strain::ops {

// A range of rows whose chunks are computed together. Only its first sequence may have begun in the slab
// before, and only its last may go on in the next. A chunk has kDeltaChunkRows *cells*, and the last chunk of
// a sequence is filled up with padding cells.
//
// Step s of the recurrence takes the s-th chunk of every sequence that has one. The chunks are numbered by
// step, and within a step from the longest sequence to the shortest. So a step's chunks are consecutive, and
// they follow on the first few chunks of the step before.
struct DeltaSlab {
  int64_t first_row = 0, rows = 0, first_sequence = 0;
  bool continues = false, is_continued = false;
  std::vector<int64_t> step_starts;  // each step's first chunk, followed by the number of chunks

  // These are int64, and on the device.
  at::Tensor row_of_cell;  // counted from the start of the batch; a padding cell gets a row of its sequence
  at::Tensor is_real;      // 0 for a padding cell, else 1
  at::Tensor cell_of_row;
  // Each chunk's neighbours in its sequence. The number chunks() stands for none, and chunks() + 1 for one in
  // another slab.
  at::Tensor previous, next;
  at::Tensor first_chunks, last_chunks;  // of each sequence

  int64_t chunks() const { return step_starts.back(); }
};

// Returns the most chunks that a slab should have. That bounds the temporary memory whatever the batch, and
// still gives each launch more work than the host takes to issue it.
inline int64_t delta_slab_chunks(const DeltaHeads& heads) {
  constexpr int64_t kMostMatrices = 2048;
  return std::max<int64_t>(kMostMatrices / heads.value_heads, 1);
}

std::vector<DeltaSlab> cut_into_slabs(const Sequences& sequences, int64_t most_chunks, at::Device device);

}  // namespace strain::ops
