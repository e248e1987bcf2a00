// Makes attention's input from a layer's projections: the norms of the heads, and then RoPE. On a GPU, each
// direction is one kernel, and the backward one takes the gradients of the queries, keys and values as
// attention returns them.
#pragma once

#include "trainer/ops/weight.h"

namespace strain::ops {

// A row has the queries' heads, then the keys', and then as many of the values.
struct HeadCounts {
  int64_t heads, key_heads, head_width;
};

// The arguments of rms_norm() for each head of the queries and of the keys.
struct HeadNorms {
  Weight queries, keys;
  float epsilon, offset;
};

// Returns whether a GPU's kernel can normalize such heads. It then keeps all of `qkv` for the backward pass,
// where the separate ops keep only copies of the queries and keys.
bool fuses_head_norms(int64_t head_width);

// `cos_sin` is as for rotate(). Without norms it may overwrite `qkv`, which nothing else may use or have
// saved.
at::Tensor rotate_heads(const at::Tensor& qkv, const at::Tensor& cos_sin, const HeadCounts& counts,
                        const std::optional<HeadNorms>& norms = {});

}  // namespace strain::ops
