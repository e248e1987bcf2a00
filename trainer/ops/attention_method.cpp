#include "trainer/ops/attention_method.h"

namespace strain::ops {

// GPUs with 99 KiB of shared memory, such as the A10 and the L40, lack the other backward kernels.
bool flash_serves(DType dtype, int64_t head_width, bool drops) {
  return (dtype == DType::kBf16 || dtype == DType::kFp16) && head_width % 8 == 0 &&
         (head_width <= 192 || (head_width > 224 && head_width <= 256 && !drops));
}

AttentionMethod attention_method(const AttentionCase& given) {
  // None of ATen's kernels takes a soft cap.
  if (given.has_soft_cap) return AttentionMethod::kTiles;
  if (given.has_bias && given.is_self_attention && given.longest > kLongestForDenseBias)
    return AttentionMethod::kTiles;
  const bool two_sided = given.has_window && !given.causal;
  if (given.on_gpu && given.is_self_attention && !given.has_bias) {
    if (given.has_flash && flash_serves(given.dtype, given.head_width, given.drops))
      return AttentionMethod::kFlash;
    // With packed sequences, this kernel's two passes would draw different dropout masks.
    if (!two_sided && !given.drops) return AttentionMethod::kEfficient;
    // Padded attention would need the window as a mask with an element for every score.
    if (given.has_window) return AttentionMethod::kTiles;
  }
  return given.has_sinks || two_sided ? AttentionMethod::kTiles : AttentionMethod::kPadded;
}

}  // namespace strain::ops
