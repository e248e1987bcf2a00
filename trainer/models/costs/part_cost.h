// What one part of a layer, such as its attention, costs in memory and in arithmetic. A model's estimates are
// the sums of its parts'.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "trainer/models/costs/workload.h"

namespace strain {

inline constexpr double kFp32Bytes = 4;

inline double to_real(int64_t value) { return static_cast<double>(value); }

// The bytes that a part needs in a pass. Adding two gives those of one part after the other.
struct Footprint {
  double kept = 0;     // saved for the backward pass
  double passing = 0;  // the peak of the temporary bytes on top of those
  double states = 0;   // how many of the kept tensors are about as large as the hidden states

  Footprint operator+(const Footprint& next) const {
    return {kept + next.kept, std::max(passing, next.passing), states + next.states};
  }
  double peak() const { return kept + passing; }
};

// The number of tokens that a rank holds of a batch's source or target, and the length of its longest
// sequence.
struct TokenRows {
  double count = 0;
  double longest = 0;
};

// The pass whose memory is estimated, as the parts of one layer see it.
struct PassSizes {
  const Workload& work;
  TokenRows tokens;  // the layer's own
  TokenRows source;  // the same, except in an encoder-decoder's decoder
  double width;      // the hidden size
  bool dequantizes;  // whether each GEMM first makes its matrix from 4 bits
  bool has_adapter_dropout;
  bool trains_matrices;     // whether the layers' own matrices get gradients
  bool keeps_layer = true;  // false if the layer is recomputed, or the pass has no gradients

  bool on_gpu() const { return work.backend.on_gpu; }
  bool trains() const { return work.kind == PassKind::kTraining; }
  double sequences() const { return to_real(work.batch.sequences); }
  double element_bytes() const { return to_real(strain::element_bytes(work.precision)); }

  // Returns the bytes of a matrix in the pass's precision.
  double tensor(double rows, double columns) const;

  // Returns the bytes of a matrix with a row for each of the layer's tokens.
  double per_token(double columns) const { return tensor(tokens.count, columns); }

  // These return the temporary bytes of a GEMM, and of one with a layer's matrix, which may be in 4 bits.
  double product(double rows, double in, double out) const;
  double layer_product(double rows, double in, double out) const;
};

struct PartCost {
  // It does not count the part's input or its output.
  std::function<Footprint(const PassSizes&)> memory;

  // The elements of weight matrices that each of the layer's tokens passes through, and each source token.
  int64_t matrix_numel = 0, source_matrix_numel = 0;
  // If set, it returns the multiply-adds without weights in one sequence's forward pass, as attention's are.
  std::function<double(double length, double source_length)> other_products;

  // What generation caches: elements for each token and each source token, and bytes for each sequence.
  int64_t cache_numel = 0, source_cache_numel = 0, state_bytes = 0;

  // The columns that it hands to later layers, besides the hidden states. Recomputation keeps them too.
  int64_t shared_width = 0;

  // The most ranks that can share a sequence in this part.
  int64_t most_sequence_ranks = INT64_MAX;
};

// The parts are in the order of the forward pass, on which the peak of a recomputed layer depends.
using LayerCost = std::vector<PartCost>;

// The cost of keeping `count` tensors of the hidden states' shape, such as norms' results and residual sums.
PartCost kept_states_cost(int64_t count);

}  // namespace strain
