#include "trainer/kernels/cpu/quantize.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>
#include <numeric>
#include <vector>

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/quantize.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

using four_bit::kBlockNumel;

void find_scales(const float* values, int64_t blocks, float* scales) {
  for (int64_t block = 0; block < blocks; ++block, values += kBlockNumel) {
    Vector largest = zeros();
    for (int64_t i = 0; i < kBlockNumel; i += lanes()) largest = hn::Max(largest, hn::Abs(load(values + i)));
    scales[block] = max_of(largest);
  }
}

// `sorted` lists the codes in the order of their levels, and `bounds` has the 15 midpoints between those.
void find_codes(const float* values, int64_t numel, const float* scales, const float* bounds,
                const int32_t* sorted, uint8_t* codes) {
  const hn::Rebind<uint8_t, Floats> bytes;
  for (int64_t block = 0; block < chunk_count(numel, kBlockNumel); ++block, values += kBlockNumel) {
    const float scale = std::max(scales[block], 1e-38F);
    // bitsandbytes divides only in a last block that is not full. The rounding decides FP4's many ties.
    const bool divides = (block + 1) * kBlockNumel > numel;
    const Vector inverse = splat(1 / scale);
    uint8_t found[kBlockNumel];
    for (int64_t i = 0; i < kBlockNumel; i += lanes()) {
      const Vector x = divides ? hn::Div(load(values + i), splat(scale)) : hn::Mul(load(values + i), inverse);
      auto code = hn::Set(Ints(), sorted[0]);
#pragma GCC unroll 15
      for (int level = 1; level < 16; ++level) {
        const auto above = hn::RebindMask(Ints(), hn::Gt(x, splat(bounds[level - 1])));
        code = hn::IfThenElse(above, hn::Set(Ints(), sorted[level]), code);
      }
      hn::StoreU(hn::DemoteTo(bytes, code), bytes, found + i);
    }
    for (int64_t i = 0; i < kBlockNumel / 2; ++i)
      codes[block * kBlockNumel / 2 + i] = static_cast<uint8_t>(found[2 * i] << 4 | found[2 * i + 1]);
  }
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {

HWY_EXPORT(find_scales);
HWY_EXPORT(find_codes);

namespace {

using four_bit::kBlockNumel;
using four_bit::kGroupBlocks;
using four_bit::kGroupNumel;

constexpr int64_t kPieceGroups = 4;

struct CodeSearch {
  std::array<int32_t, 16> sorted{};
  std::array<float, 15> bounds{};

  explicit CodeSearch(FourBitType type) {
    const four_bit::Levels<16> levels = four_bit::levels_of(type);
    std::iota(sorted.begin(), sorted.end(), 0);
    std::ranges::sort(sorted, {}, [&](int32_t code) { return std::pair(levels.of[code], code); });
    for (size_t i = 0; i < bounds.size(); ++i)
      bounds[i] = (levels.of[sorted[i]] + levels.of[sorted[i + 1]]) / 2;
  }
};

// Returns the code of a value in [-1, 1]. Like bitsandbytes on a CPU, it takes the level that is nearest to
// the nearest of 65,536 evenly spaced points.
uint8_t nested_code(float value) {
  constexpr int kLastPoint = 65535;
  static const std::vector<uint8_t> codes = [] {
    const four_bit::Levels<256> levels = four_bit::nested_levels();
    std::vector<uint8_t> nearest(kLastPoint + 1);
    for (int point = 0, code = 0; point <= kLastPoint; ++point) {
      const float place = 2.0F * static_cast<float>(point) / kLastPoint - 1;
      while (code < 255 && (levels.of[code] + levels.of[code + 1]) / 2 < place) ++code;
      nearest[point] = static_cast<uint8_t>(code);
    }
    return nearest;
  }();
  return codes[static_cast<size_t>(
      std::fma((std::clamp(value, -1.0F, 1.0F) + 1) / 2, float{kLastPoint}, 0.5F))];
}

four_bit::NestedScales nest(std::span<const float> scales, float mean) {
  four_bit::NestedScales nested{.mean = mean};
  for (const float scale : scales) nested.range = std::max(nested.range, std::abs(scale - mean));
  if (nested.range == 0) return nested;
  const float inverse = 1 / std::max(nested.range, 1e-38F);
  for (size_t i = 0; i < scales.size(); ++i) nested.codes[i] = nested_code((scales[i] - mean) * inverse);
  return nested;
}

// Like for_each_chunk(), but it throws the failure of the first chunk that fails.
void for_each_piece(int64_t groups, const std::function<void(const Chunk&)>& work) {
  std::vector<std::exception_ptr> failures(chunk_count(groups, kPieceGroups));
  for_each_chunk(groups, kPieceGroups, [&](const Chunk& chunk) {
    try {
      work(chunk);
    } catch (...) {
      failures[chunk.index] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace

void quantize(Quantization quantization, int64_t numel, const ValueReader& read, int64_t first_group,
              std::span<uint8_t> groups) {
  const CodeSearch search(quantization.type);
  const int64_t bytes = four_bit::group_bytes(quantization.nested), count = std::ssize(groups) / bytes;
  const int64_t first_read = quantization.nested ? 0 : first_group;
  const int64_t read_count = quantization.nested ? four_bit::group_count(numel) : count;
  std::vector<float> scales(read_count * kGroupBlocks);
  const auto scales_of = [&](int64_t group) { return &scales[(group - first_read) * kGroupBlocks]; };
  const auto numel_of = [&](int64_t group) { return std::min(kGroupNumel, numel - group * kGroupNumel); };

  for_each_piece(read_count, [&](const Chunk& piece) {
    const int64_t begin = first_read + piece.begin, end = first_read + piece.end;
    thread_local std::vector<float> values(kPieceGroups * kGroupNumel);
    const int64_t present = std::min(end * kGroupNumel, numel) - begin * kGroupNumel;
    read(begin * kGroupNumel, std::span(values).first(present));
    std::fill(values.begin() + present, values.end(), 0.0F);
    HWY_DYNAMIC_DISPATCH(find_scales)(values.data(), chunk_count(present, kBlockNumel), scales_of(begin));
    for (int64_t group = std::max(begin, first_group); group < std::min(end, first_group + count); ++group) {
      uint8_t* packed = &groups[(group - first_group) * bytes];
      std::fill_n(packed, bytes, 0);
      const auto kernel = HWY_DYNAMIC_DISPATCH(find_codes);
      kernel(&values[(group - begin) * kGroupNumel], numel_of(group), scales_of(group), search.bounds.data(),
             search.sorted.data(), packed);
      if (!quantization.nested)
        std::memcpy(packed + four_bit::kGroupCodeBytes, scales_of(group), kGroupBlocks * sizeof(float));
    }
  });
  if (!quantization.nested) return;

  const auto mean = static_cast<float>(std::accumulate(scales.begin(), scales.end(), 0.0) /
                                       static_cast<double>(chunk_count(numel, kBlockNumel)));
  for_each_piece(count, [&](const Chunk& piece) {
    for (int64_t i = piece.begin; i < piece.end; ++i) {
      const auto blocks = static_cast<size_t>(chunk_count(numel_of(first_group + i), kBlockNumel));
      const four_bit::NestedScales nested = nest({scales_of(first_group + i), blocks}, mean);
      std::memcpy(&groups[i * bytes + four_bit::kGroupCodeBytes], &nested, sizeof nested);
    }
  });
}

}  // namespace strain::cpu
#endif
