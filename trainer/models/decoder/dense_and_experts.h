#pragma once

#include "trainer/models/decoder/experts.h"

namespace strain::decoder {

// Gemma 4's mixture of experts. It runs beside a dense feed-forward layer, and each of the two has norms of
// its own, so the part takes the hidden states as they are. The router has a third norm, and a factor for
// each expert.
struct DenseAndExperts {
  FeedForward dense;
  Experts experts;
  Norm norm;

  void add_parameters(const LayerParameters& layer) const;
  at::Tensor forward(const at::Tensor& x, LayerContext& context) const;
  LayerCost cost() const;
};

}  // namespace strain::decoder
