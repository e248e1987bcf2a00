#pragma once

#include "trainer/models/decoder/decoder.h"

namespace strain::decoder {

// Gemma 4's per-layer embeddings. Each token has a short vector for each layer. That is its row of a second
// table, mixed with a projection of its ordinary embedding. A layer uses the vector to gate one more
// sublayer.
struct LayerEmbeddings {
  int64_t tokens, layers;
  int64_t columns;  // the length of one layer's vector
  Activation::Function activation;

  // Adds the blocks that make the vectors, and that sublayer at the end of each layer.
  void add_to(Decoder& decoder) const;
};

}  // namespace strain::decoder
