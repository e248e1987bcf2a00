// Reads experts that are stored in MXFP4, as gpt-oss's are.
#pragma once

#include "trainer/formats/stored_tensor.h"

namespace strain {

// The tensor NAME, [experts, in, out], which the files hold as NAME_blocks and NAME_scales. Those have it as
// [experts, out, in], in blocks of 32 elements that share a power of two.
struct Mxfp4Tensor {
  struct LatestExpert;

  StoredTensor blocks;  // bytes of two codes each, of which the first is in the low half
  StoredTensor scales;  // a byte for each block, which is the exponent plus 127
  // A row has elements from all over an expert's bytes. So a model's tensors share one expert in memory.
  std::shared_ptr<LatestExpert> latest;

  // Dequantizes elements from `first` on. It is thread-safe.
  void read(int64_t first, std::span<float> values) const;
};

// Replaces each pair of blocks and scales with one fp32 tensor, whose values are dequantized as they are
// read. Throws if the two do not fit together.
void join_mxfp4(StoredTensors& tensors);

}  // namespace strain
