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

// One of the matrices in a tensor, each of which is quantized by itself.
struct MatrixInTensor {
  const TensorSpec& tensor;
  int64_t index, rows, columns;

  int64_t numel() const { return rows * columns; }
};

int64_t matrices_in(const TensorSpec& tensor) {
  return tensor.experts ? tensor.shape[0] * tensor.experts->stacked : 1;
}

MatrixInTensor matrix_in(const TensorSpec& tensor, int64_t index) {
  return {tensor, index, tensor.numel() / matrices_in(tensor) / tensor.shape.back(), tensor.shape.back()};
}

// bitsandbytes' blocks run along the rows of [out, in], so a matrix that is stored as [in, out] must be read
// whole first.
std::vector<float> read_transposed(const MatrixInTensor& matrix, const WeightSource& source) {
  constexpr int64_t kBandRows = 16;
  const int64_t in = matrix.rows, out = matrix.columns;
  std::vector<float> whole(matrix.numel()), band;
  for (int64_t first = 0; first < in; first += kBandRows) {
    const int64_t rows = std::min(kBandRows, in - first);
    band.resize(rows * out);
    source(matrix.tensor, matrix.index * matrix.numel() + first * out, band);
    for (int64_t column = 0; column < out; ++column) {
      for (int64_t row = 0; row < rows; ++row) whole[column * in + first + row] = band[row * out + column];
    }
  }
  return whole;
}

void fill_groups(const ParamSpec& param, const MatrixInTensor& matrix, const WeightSource& source,
                 int64_t first_group, std::span<uint8_t> groups) {
  if (const auto& stored = matrix.tensor.stored_in_4_bits; !stored.empty())
    return copy_groups(*stored[matrix.index], first_group, groups);
  const std::vector<float> whole = param.transposed ? read_transposed(matrix, source) : std::vector<float>();
  const auto read = [&](int64_t first, std::span<float> values) {
    if (whole.empty()) return source(matrix.tensor, matrix.index * matrix.numel() + first, values);
    std::copy_n(&whole[first], values.size(), values.begin());
  };
  cpu::quantize(param.quantization.value(), matrix.numel(), read, first_group, groups);
}

// Describes the parameter as [out, in], even if the model's own tensor is [in, out].
four_bit::Stack four_bit_stack(const ParamSpec& param, Padding padding) {
  const TensorSpec& first = param.tensors.front();
  const int64_t shares = first.experts ? first.experts->stacked : 1;
  const int64_t count = std::ssize(param.tensors) * shares;
  if (count > four_bit::kMostStacked)
    throw std::logic_error("too many 4-bit matrices are stacked in \"" + param.name + '"');
  const size_t last = first.shape.size() - 1;
  const size_t out = param.transposed ? last : last - 1, in = param.transposed ? last - 1 : last;
  four_bit::Stack stack{.quantization = param.quantization.value(),
                        .repeats = first.experts ? first.shape[0] : 1};
  for (int64_t i = 0; i < count; ++i) {
    const TensorSpec& tensor = param.tensors[i / shares];
    const std::vector<int64_t> padded = padded_shape(tensor, padding);
    stack.rows[i] = tensor.shape[out] / shares;
    stack.padded_rows[i] = padded[out] / shares;
    stack.columns = tensor.shape[in];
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
    int64_t offset = plan.frozen.offset_bytes[i] - begin_bytes;  // where the matrix starts in the shard
    for (const TensorSpec& tensor : param.tensors) {
      for (int64_t index = 0; index < matrices_in(tensor); ++index) {
        const MatrixInTensor matrix = matrix_in(tensor, index);
        const int64_t size = four_bit::group_count(matrix.numel()) * group_bytes;
        // These two count from the matrix's first byte. A shard may begin and end inside a group.
        const int64_t begin = std::max<int64_t>(-offset, 0), end = std::min(shard.numel() - offset, size);
        if (begin < end) {
          groups.assign((cpu::chunk_count(end, group_bytes) - begin / group_bytes) * group_bytes, 0);
          fill_groups(param, matrix, source, begin / group_bytes, groups);
          shard.narrow(0, offset + begin, end - begin)
              .copy_(at::from_blob(&groups[begin % group_bytes], {end - begin}, at::kByte));
        }
        offset += size;
      }
    }
  }
}

std::shared_ptr<const FourBitMatrix> four_bit_matrix(const ParamSpec& param, const at::Tensor& bytes,
                                                     DType precision, Padding padding) {
  return std::make_shared<const FourBitMatrix>(
      FourBitMatrix{bytes, four_bit_stack(param, padding), precision});
}

}  // namespace strain
