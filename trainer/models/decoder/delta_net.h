#pragma once

#include "trainer/kernels/delta_net.h"
#include "trainer/models/decoder/part.h"

namespace strain::decoder {

// The gated delta net: linear attention by the gated delta rule, with its projections, its short convolution
// and the gated norm of its output.
struct DeltaNet {
  int64_t width;  // the hidden size
  DeltaHeads heads;
  int64_t taps;                     // the convolution's kernel size
  Activation::Function activation;  // after the convolution
  float epsilon;                    // of the output's norm

  void add_parameters(const LayerParameters& layer) const;
  at::Tensor forward(const at::Tensor& x, LayerContext& context) const;
  LayerCost cost() const;
};

}  // namespace strain::decoder
