#include "trainer/zero/four_bit_storage.h"

#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <cstring>

#include "trainer/formats/bitsandbytes.h"
#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/cpu/quantize.h"
#include "trainer/ops/four_bit_matrix.h"

namespace strain {
namespace {

using four_bit::kBlockNumel;
using four_bit::kGroupBlocks;
using four_bit::kGroupCodeBytes;

// Rearranges a stored matrix's bytes into groups. If its blocks are longer than ours, several of ours repeat
// one scale.
void copy_groups(const QuantizedMatrix& stored, int64_t first_group, std::span<uint8_t> groups) {
  const int64_t bytes = four_bit::group_bytes(stored.is_nested()), repeats = stored.block_numel / kBlockNumel;
  const int64_t blocks = cpu::chunk_count(stored.rows * stored.columns, kBlockNumel);
  for (int64_t group = first_group; !groups.empty(); ++group, groups = groups.subspan(bytes)) {
    const int64_t code_bytes = std::min(kGroupCodeBytes, stored.codes.numel - group * kGroupCodeBytes);
    stored.codes.read_stored(group * kGroupCodeBytes, std::as_writable_bytes(groups.first(code_bytes)));

    const int64_t count = std::min(kGroupBlocks, blocks - group * kGroupBlocks);
    const int64_t first = group * kGroupBlocks / repeats, stored_count = cpu::chunk_count(count, repeats);
    const std::vector<float> scales = stored.read_scales(first, stored_count);  // this also checks them
    uint8_t* to = &groups[kGroupCodeBytes];
    if (stored.is_nested()) {
      std::vector<uint8_t> codes(stored_count);
      stored.scales.read_stored(first, std::as_writable_bytes(std::span(codes)));
      four_bit::NestedScales nested{.range = stored.ranges[group / repeats], .mean = stored.mean};
      for (int64_t i = 0; i < count; ++i) nested.codes[i] = codes[i / repeats];
      std::memcpy(to, &nested, sizeof nested);
    } else {
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(to + i * sizeof(float), &scales[i / repeats], sizeof(float));
    }
  }
}

// bitsandbytes' blocks run along the rows of [out, in], so a matrix that is stored as [in, out] must be read
// whole first.
std::vector<float> read_transposed(const TensorSpec& tensor, const WeightSource& source) {
  constexpr int64_t kBandRows = 16;
  const int64_t in = tensor.shape[0], out = tensor.shape[1];
  std::vector<float> matrix(tensor.numel()), band;
  for (int64_t first = 0; first < in; first += kBandRows) {
    const int64_t rows = std::min(kBandRows, in - first);
    band.resize(rows * out);
    source(tensor, first * out, band);
    for (int64_t column = 0; column < out; ++column) {
      for (int64_t row = 0; row < rows; ++row) matrix[column * in + first + row] = band[row * out + column];
    }
  }
  return matrix;
}

void fill_groups(const ParamSpec& param, const TensorSpec& tensor, const WeightSource& source,
                 int64_t first_group, std::span<uint8_t> groups) {
  if (!tensor.stored_in_4_bits.empty())
    return copy_groups(*tensor.stored_in_4_bits.front(), first_group, groups);
  const std::vector<float> whole = param.transposed ? read_transposed(tensor, source) : std::vector<float>();
  const auto read = [&](int64_t first, std::span<float> values) {
    if (whole.empty()) return source(tensor, first, values);
    std::copy_n(&whole[first], values.size(), values.begin());
  };
  cpu::quantize(param.quantization.value(), tensor.numel(), read, first_group, groups);
}

// Describes the parameter as [out, in], even if the model's own tensor is [in, out].
four_bit::Stack four_bit_stack(const ParamSpec& param, Padding padding) {
  if (param.tensors.size() > four_bit::kMostStacked)
    throw std::logic_error("too many 4-bit matrices are stacked in \"" + param.name + '"');
  const size_t out = param.transposed ? 1 : 0, in = 1 - out;
  four_bit::Stack stack{param.quantization.value()};
  for (size_t i = 0; i < param.tensors.size(); ++i) {
    const std::vector<int64_t>& shape = param.tensors[i].shape;
    const std::vector<int64_t> padded = padded_shape(param.tensors[i], padding);
    stack.rows[i] = shape[out];
    stack.padded_rows[i] = padded[out];
    stack.columns = shape[in];
    stack.padded_columns = padded[in];
  }
  return stack;
}

}  // namespace

int64_t four_bit_bytes(const ParamSpec& param) {
  const four_bit::Stack stack = four_bit_stack(param, Padding::kNone);
  return stack.total_groups() * four_bit::group_bytes(stack.quantization.nested);
}

void load_four_bit_shard(const at::Tensor& shard, int64_t begin_bytes, const UnitSpec& spec,
                         const UnitPlan& plan, const WeightSource& source) {
  std::vector<uint8_t> groups;
  for (size_t i = 0; i < spec.params.size(); ++i) {
    const ParamSpec& param = spec.params[i];
    if (!param.quantization) continue;
    const int64_t group_bytes = four_bit::group_bytes(param.quantization->nested);
    int64_t offset = plan.frozen.offset_bytes[i] - begin_bytes;  // where the tensor starts in the shard
    for (const TensorSpec& tensor : param.tensors) {
      const int64_t size = four_bit::group_count(tensor.numel()) * group_bytes;
      // These two count from the tensor's first byte. A shard may begin and end inside a group.
      const int64_t begin = std::max<int64_t>(-offset, 0), end = std::min(shard.numel() - offset, size);
      if (begin < end) {
        groups.assign((cpu::chunk_count(end, group_bytes) - begin / group_bytes) * group_bytes, 0);
        fill_groups(param, tensor, source, begin / group_bytes, groups);
        shard.narrow(0, offset + begin, end - begin)
            .copy_(at::from_blob(&groups[begin % group_bytes], {end - begin}, at::kByte));
      }
      offset += size;
    }
  }
}

std::shared_ptr<const FourBitMatrix> four_bit_matrix(const ParamSpec& param, const at::Tensor& bytes,
                                                     DType precision, Padding padding) {
  return std::make_shared<const FourBitMatrix>(
      FourBitMatrix{bytes, four_bit_stack(param, padding), precision});
}

}  // namespace strain
