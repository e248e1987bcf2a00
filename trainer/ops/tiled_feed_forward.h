// A feed-forward layer that takes its rows a tile at a time. Its intermediate values are several times as
// wide as the hidden states, and would otherwise set the peak memory of a long sequence.
#pragma once

#include "trainer/ops/layers.h"

namespace strain::ops {

// The arguments of feed_forward(). The layer's output must be as wide as its input.
struct FeedForwardLayer {
  std::vector<Linear> up;
  Activation activation;
  Dropout dropout;
  Linear down;
};

// It keeps only x. The backward pass computes each tile's intermediate values again, and sums the weights'
// gradients over the tiles in fp32.
at::Tensor tiled_feed_forward(const at::Tensor& x, const FeedForwardLayer& layer, Recomputing recomputing,
                              int64_t tile_rows);

}  // namespace strain::ops
