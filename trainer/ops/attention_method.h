// Chooses how attention is computed with ATen. The op and the memory estimate both ask here.
#pragma once

#include <cstdint>

#include "runtime/dtype.h"

namespace strain::ops {

enum class AttentionMethod {
  kFlash,      // ATen's flash kernel, over packed sequences
  kEfficient,  // ATen's memory-efficient kernel, over packed sequences
  kTiles,      // GEMMs and a softmax for kAttentionTileRows queries at a time
  kPadded,     // the kernel that ATen chooses, with every sequence padded to the longest
};

inline constexpr int64_t kAttentionTileRows = 256;

// ATen's kernels take a position bias only as a matrix with an element for each score. Self-attention over
// longer sequences than this runs in tiles instead, which are slower but read the bias from its table.
inline constexpr int64_t kLongestForDenseBias = 2048;

// All that the choice depends on.
struct AttentionCase {
  DType dtype = DType::kFp32;
  int64_t head_width = 0;  // as the kernel gets it, which is a multiple of 8
  bool on_gpu = false;
  bool has_flash = false;
  bool is_self_attention = true;  // false for cross-attention, and for the steps of a generation
  bool causal = false;
  bool has_window = false;
  bool has_bias = false;
  bool has_soft_cap = false;
  bool has_sinks = false;
  bool drops = false;
  int64_t longest = 0;  // it matters only with a bias
};

// Returns whether every GPU with flash attention has both of its passes for such heads.
bool flash_serves(DType dtype, int64_t head_width, bool drops);

AttentionMethod attention_method(const AttentionCase& given);

}  // namespace strain::ops
