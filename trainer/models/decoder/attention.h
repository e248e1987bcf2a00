#pragma once

#include "trainer/models/decoder/part.h"

namespace strain::decoder {

// Causal self-attention with its projections.
struct Attention {
  enum class QkNorm { kNone, kEachHead, kAllHeads };

  // At position p, the queries are multiplied by 1 + gain x ln(1 + floor(p / period)).
  struct QueryGrowth {
    double gain = 0;
    int64_t period = 1;
  };

  int64_t width;  // the hidden size
  int64_t heads, key_heads, head_width;
  float scale;  // of the scores
  float dropout = 0;
  float soft_cap = 0;  // unless it is 0, each score s becomes soft_cap x tanh(s / soft_cap)
  int64_t window = 0;  // the size of the sliding window, or 0 for none
  bool sinks = false;  // each head has a learned score that takes part in the softmax, and has no value
  std::string rope;    // its key in Decoder::ropes, or empty for a layer without positions
  QueryGrowth query_growth;

  bool qkv_bias = false, output_bias = false;
  bool stored_stacked = false;   // a folder has one qkv_proj, in place of q_proj, k_proj and v_proj
  bool gated = false;            // each head of q_proj is followed by a gate, whose sigmoid scales its output
  bool keys_are_values = false;  // there is no v_proj, and k_proj's result serves as both

  Norm norm;
  QkNorm qk_norm = QkNorm::kNone;
  bool normalizes_values = false;  // head by head, with no weight

  // Layers may share their keys and values. One gives them a name, and later ones take them by that name.
  std::string gives_keys, takes_keys;

  void add_parameters(const LayerParameters& layer) const;
  at::Tensor forward(const at::Tensor& x, LayerContext& context) const;
  LayerCost cost() const;
  std::vector<std::string> inputs() const;
  std::string output() const { return gives_keys; }
};

}  // namespace strain::decoder
