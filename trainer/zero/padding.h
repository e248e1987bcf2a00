// Describes where a tensor lies in a unit's flat buffer, in which it may be padded.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/models/spec.h"

namespace strain {

// A GPU's tensor cores only reach their speed where every row of a GEMM's matrices is a multiple of 16 bytes
// long. So on a GPU each dimension of each vector and matrix is padded with zeros to a multiple of 8. The
// padding has a gradient of zero, so it stays zero. It exists only in memory: files have the true shapes.
// Each matrix of each expert is padded by itself, and the number of experts is not.
enum class Padding { kNone, kForTensorCores };

constexpr Padding padding_for(bool on_gpu) { return on_gpu ? Padding::kForTensorCores : Padding::kNone; }

std::vector<int64_t> padded_shape(const TensorSpec& tensor, Padding padding);

// Returns the shape of the stacked tensors. Each has its own padding.
std::vector<int64_t> padded_shape(const ParamSpec& param, Padding padding);

// A range of elements that is contiguous both in a tensor and in a unit's buffer.
struct ElementRange {
  int64_t first;   // the first element's index in the unpadded tensor
  int64_t offset;  // its index in the buffer
  int64_t numel;
};

// A tensor and its place in a unit's buffer.
struct PlacedTensor {
  const TensorSpec* spec;
  int64_t offset;
  Padding padding;

  // Returns the offset in the buffer at which the padded tensor ends.
  int64_t end() const;

  // Returns, in order, the tensor's elements that lie in the range [from, to) of the buffer. Padding is left
  // out.
  std::vector<ElementRange> element_ranges(int64_t from = 0, int64_t to = INT64_MAX) const;
};

}  // namespace strain
