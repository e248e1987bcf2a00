#include "trainer/zero/padding.h"

#include <algorithm>

namespace strain {
namespace {

// 16 bytes of bf16 or fp16.
constexpr int64_t kTensorCoreNumel = 8;

}  // namespace

std::vector<int64_t> padded_shape(const TensorSpec& tensor, Padding padding) {
  std::vector<int64_t> shape = tensor.shape;
  if (padding == Padding::kNone || shape.size() > 2) return shape;
  for (int64_t& size : shape) size = (size + kTensorCoreNumel - 1) / kTensorCoreNumel * kTensorCoreNumel;
  return shape;
}

std::vector<int64_t> padded_shape(const ParamSpec& param, Padding padding) {
  std::vector<int64_t> stacked = padded_shape(param.tensors.front(), padding);
  for (size_t i = 1; i < param.tensors.size(); ++i) stacked[0] += padded_shape(param.tensors[i], padding)[0];
  return stacked;
}

int64_t PlacedTensor::end() const { return offset + numel_of(padded_shape(*spec, padding)); }

std::vector<ElementRange> PlacedTensor::element_ranges(int64_t from, int64_t to) const {
  const int64_t padded_columns = padded_shape(*spec, padding).back();
  // Unless there is padding between its rows, the whole tensor is one stretch.
  const int64_t length = padded_columns == spec->shape.back() ? spec->numel() : spec->shape.back();
  const int64_t stride = std::max(length, padded_columns), count = spec->numel() / length;
  std::vector<ElementRange> found;
  for (int64_t row = std::max<int64_t>(from - offset, 0) / stride; row < count; ++row) {
    const int64_t start = offset + row * stride;
    if (start >= to) break;
    const int64_t begin = std::max(start, from), numel = std::min(start + length, to) - begin;
    if (numel > 0) found.push_back({row * length + begin - start, begin, numel});
  }
  return found;
}

}  // namespace strain
