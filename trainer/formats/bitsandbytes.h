// Reads the weights of a model that transformers saved after bitsandbytes had quantized it to 4 bits.
#pragma once

#include <filesystem>

#include "trainer/formats/stored_tensor.h"

namespace strain {

// One linear layer's matrix, [out, in]. The files hold it as the tensor NAME, with the codes, and several
// tensors NAME.*, with the scales. All its functions are thread-safe.
struct QuantizedMatrix {
  std::string type;  // "nf4" or "fp4"
  int64_t rows = 0, columns = 0;
  int64_t block_numel = 0;  // this many elements share a scale
  bool transposed = false;  // whether the model's own tensor is [in, out], as GPT-2's are

  StoredTensor codes;         // bytes of two codes each
  std::vector<float> levels;  // the value of each code
  StoredTensor scales;        // fp32, or a code for one of `scale_levels` if they are nested

  // These three are set only if the scales are nested.
  std::vector<float> scale_levels;
  std::vector<float> ranges;  // one for each 256 scales
  float mean = 0;

  bool is_nested() const { return !scale_levels.empty(); }

  // Returns the scales of `count` blocks. Throws unless they are finite.
  std::vector<float> read_scales(int64_t first_block, int64_t count) const;

  // Dequantizes elements of the model's own tensor, from `first` on.
  void read(int64_t first, std::span<float> values) const;
};

// Replaces the tensors of each quantized matrix with one fp32 tensor of the matrix's true shape, whose values
// are dequantized as they are read. `folder` holds the files. Throws if those tensors do not fit together.
void join_quantized(StoredTensors& tensors, const std::filesystem::path& folder);

}  // namespace strain
