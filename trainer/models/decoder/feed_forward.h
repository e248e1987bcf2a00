#pragma once

#include "trainer/models/decoder/part.h"

namespace strain::decoder {

// A gated feed-forward layer, such as SwiGLU.
struct FeedForward {
  int64_t width;   // the hidden size
  int64_t hidden;  // the intermediate size
  Activation::Function activation;
  bool bias = false;
  bool stored_stacked = false;  // a folder has one gate_up_proj, in place of gate_proj and up_proj
  std::string path = "mlp.";

  void add_parameters(const LayerParameters& layer) const;
  at::Tensor forward(const at::Tensor& x, LayerContext& context) const;
  LayerCost cost() const;
};

}  // namespace strain::decoder
