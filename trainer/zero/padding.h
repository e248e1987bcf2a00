// How a tensor lies in a unit's flat buffer, where it may be padded.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/models/spec.h"

namespace strain {

// A GPU's tensor cores only reach their speed where every row of a GEMM's matrices is a multiple of 16 bytes
// long. So on a GPU each dimension of each vector and matrix is padded with zeros to a multiple of 8. The
// padding has a gradient of zero, so it stays zero. It exists only in memory: files have the true shapes.
enum class Padding { kNone, kForTensorCores };

constexpr Padding padding_for(bool on_gpu) { return on_gpu ? Padding::kForTensorCores : Padding::kNone; }

std::vector<int64_t> padded_shape(const TensorSpec& tensor, Padding padding);

// Each tensor of the stack has its own padding.
std::vector<int64_t> padded_shape(const ParamSpec& param, Padding padding);

// Elements that are neighbours both in a tensor and in a unit's buffer.
struct Stretch {
  int64_t first;   // in the tensor, without padding
  int64_t offset;  // in the buffer
  int64_t numel;
};

// A tensor and its place in a unit's buffer.
struct PlacedTensor {
  const TensorSpec* spec;
  int64_t offset;
  Padding padding;

  // Where its padding ends in the buffer.
  int64_t end() const;

  // The tensor's elements that lie in the buffer from `from` up to `to`, in order and without the padding.
  std::vector<Stretch> stretches(int64_t from = 0, int64_t to = INT64_MAX) const;
};

}  // namespace strain
