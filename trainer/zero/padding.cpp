#include "trainer/zero/padding.h"

#include <algorithm>

namespace strain {
namespace {

// 16 bytes of bf16 or fp16.
constexpr int64_t kTensorCoreNumel = 8;

// Pads each of the `parts` equal shares of a length.
int64_t padded_length(int64_t length, int64_t parts = 1) {
  return (length / parts + kTensorCoreNumel - 1) / kTensorCoreNumel * kTensorCoreNumel * parts;
}

// Divides a padded tensor into slots of `stride` elements. Of every `period` slots, the first `filled` start
// with `length` of the tensor's elements. All the rest is padding.
struct Stretches {
  int64_t length, stride, filled = 1, period = 1;
};

Stretches stretches_of(const TensorSpec& tensor, Padding padding) {
  const std::vector<int64_t>& shape = tensor.shape;
  const std::vector<int64_t> padded = padded_shape(tensor, padding);
  Stretches rows{shape.back(), padded.back()};
  if (shape.size() == 3 && padded[1] != shape[1]) {
    rows.filled = shape[1] / tensor.experts.value().stacked;
    rows.period = padded[1] / tensor.experts.value().stacked;
  }
  if (rows.length != rows.stride) return rows;
  if (rows.filled != rows.period) return {rows.filled * rows.length, rows.period * rows.length};
  return {tensor.numel(), tensor.numel()};
}

}  // namespace

std::vector<int64_t> padded_shape(const TensorSpec& tensor, Padding padding) {
  std::vector<int64_t> shape = tensor.shape;
  if (padding == Padding::kNone) return shape;
  if (tensor.experts) {
    if (shape.size() == 3) shape[1] = padded_length(shape[1], tensor.experts->stacked);
    shape.back() = padded_length(shape.back(), tensor.experts->interleaved);
  } else if (shape.size() <= 2) {
    for (int64_t& size : shape) size = padded_length(size);
  }
  return shape;
}

std::vector<int64_t> padded_shape(const ParamSpec& param, Padding padding) {
  std::vector<int64_t> stacked = padded_shape(param.tensors.front(), padding);
  for (size_t i = 1; i < param.tensors.size(); ++i) stacked[0] += padded_shape(param.tensors[i], padding)[0];
  return stacked;
}

int64_t PlacedTensor::end() const { return offset + numel_of(padded_shape(*spec, padding)); }

std::vector<ElementRange> PlacedTensor::element_ranges(int64_t from, int64_t to) const {
  const auto [length, stride, filled, period] = stretches_of(*spec, padding);
  const int64_t slots = spec->numel() / length / filled * period;
  std::vector<ElementRange> found;
  for (int64_t slot = std::max<int64_t>(from - offset, 0) / stride; slot < slots; ++slot) {
    const int64_t start = offset + slot * stride, first = (slot / period * filled + slot % period) * length;
    if (start >= to) break;
    const int64_t begin = std::max(start, from), numel = std::min(start + length, to) - begin;
    if (numel > 0 && slot % period < filled) found.push_back({first + begin - start, begin, numel});
  }
  return found;
}

}  // namespace strain
