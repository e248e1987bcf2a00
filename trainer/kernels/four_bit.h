// The 4-bit weights of QLoRA, with the values that bitsandbytes gives them.
//
// A matrix's elements, in row-major order, form blocks of 64. Each element is a 4-bit code for one of 16
// levels in [-1, 1], and its value is that level times the block's scale. A scale is the block's largest
// magnitude, as fp32. Nested quantization stores it in one byte instead.
//
// In memory, 256 blocks make a group, which holds their codes and then all that their scales need. A group
// can therefore be read alone, and a rank quantizes only the groups of its own shard. Each matrix takes whole
// groups. No file has this layout.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>

#include "runtime/dtype.h"
#include "runtime/float16.h"
#include "trainer/kernels/quantization.h"

namespace strain::four_bit {

inline constexpr int64_t kBlockNumel = 64, kGroupBlocks = 256, kGroupNumel = kBlockNumel * kGroupBlocks;

// The first element of a pair is in the byte's high half.
inline constexpr int64_t kBlockCodeBytes = kBlockNumel / 2, kGroupCodeBytes = kGroupNumel / 2;

// Without nesting, an fp32 scale for each block follows a group's codes. With it, this does. A block's scale
// is then nested_levels()[code] * `range` + `mean`.
struct NestedScales {
  uint8_t codes[kGroupBlocks];
  float range;      // the largest distance of a scale in the group from the mean
  float mean;       // the mean of the whole matrix's scales
  float unused[6];  // makes the next group start at a whole sector of a GPU's memory
};

STRAIN_ELEMENT constexpr int64_t group_bytes(bool nested) {
  return kGroupCodeBytes + static_cast<int64_t>(nested ? sizeof(NestedScales) : kGroupBlocks * sizeof(float));
}

STRAIN_ELEMENT constexpr int64_t group_count(int64_t numel) {
  return (numel + kGroupNumel - 1) / kGroupNumel;
}

// The value of each code. Device code cannot index a std::array.
template <int Count>
struct Levels {
  float of[Count];
};

// NF4's levels are quantiles of a normal distribution, from the QLoRA paper (Dettmers et al., 2023). FP4's
// codes are a sign, two bits of exponent and one of mantissa.
constexpr Levels<16> levels_of(FourBitType type) {
  if (type == FourBitType::kNf4) {
    return {{-1.0F, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
             0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1.0F}};
  }
  Levels<16> levels{{0, 0.0625F, 8, 12, 4, 6, 2, 3, 0, -0.0625F, -8, -12, -4, -6, -2, -3}};
  for (float& level : levels.of) level /= 12;
  return levels;
}

// Returns the levels of nested scales, in ascending order. The seven decades below 1 are cut into 1, 2, 4
// and up to 64 equal intervals, whose centres are levels of either sign. Each step rounds as it does in
// bitsandbytes, which takes the intervals' edges from torch.linspace.
constexpr Levels<256> nested_levels() {
  Levels<256> levels{};
  int count = 1;
  for (const float decade : {1e-6F, 1e-5F, 1e-4F, 1e-3F, 1e-2F, 1e-1F, 1.0F}) {
    const double step = (1.0F - 0.1F) / static_cast<float>(count);
    const auto edge = [&](int i) {
      return static_cast<float>(i < (count + 1) / 2 ? double{0.1F} + step * i : 1 - step * (count - i));
    };
    for (int i = 0; i < count; ++i) {
      const float level = decade * ((edge(i) + edge(i + 1)) / 2);
      levels.of[127 + count + i] = level;
      levels.of[127 - count - i] = -level;
    }
    count *= 2;
  }
  levels.of[255] = 1;
  return levels;
}

// `scale_levels` is nested_levels(), or null without nesting.
STRAIN_ELEMENT float scale_of(const uint8_t* group, int64_t block, const float* scale_levels) {
  if (scale_levels == nullptr) return reinterpret_cast<const float*>(group + kGroupCodeBytes)[block];
  const auto* scales = reinterpret_cast<const NestedScales*>(group + kGroupCodeBytes);
  // bitsandbytes rounds the product before it adds the mean. A compiler would fuse a plain product with the
  // sum.
  return fmaf(scale_levels[scales->codes[block]], scales->range, 0.0F) + scales->mean;
}

inline constexpr int kMostStacked = 4;

// Matrices of one width, whose groups follow each other in memory. Dequantizing them gives one matrix of
// total_rows() by `padded_columns`, in which zeros follow each row and each of the matrices.
struct Stack {
  Quantization quantization;
  int64_t columns = 0, padded_columns = 0;
  int64_t rows[kMostStacked] = {}, padded_rows[kMostStacked] = {};  // 0 after the last matrix
  int64_t repeats = 1;  // matrices of these shapes follow each other this often, as a layer's experts do

  STRAIN_ELEMENT Stack single() const {
    Stack one = *this;
    one.repeats = 1;
    return one;
  }

  STRAIN_ELEMENT int64_t total_rows() const {
    int64_t total = 0;
    for (const int64_t each : padded_rows) total += each;
    return total * repeats;
  }

  STRAIN_ELEMENT int64_t total_groups() const {
    int64_t total = 0;
    for (const int64_t each : rows) total += group_count(each * columns);
    return total * repeats;
  }

  bool is_padded() const {
    int64_t total = 0;
    for (const int64_t each : rows) total += each;
    return total * repeats != total_rows() || columns != padded_columns;
  }
};

// One group's part of a stack that has no padding.
struct GroupPlace {
  int64_t first, numel;
};

STRAIN_ELEMENT GroupPlace place_of(const Stack& stack, int64_t group) {
  GroupPlace place{0, 0};
  int64_t first = 0;
  if (stack.repeats > 1) {
    const Stack one = stack.single();
    first = group / one.total_groups() * one.total_rows() * one.columns;
    group %= one.total_groups();
  }
  for (const int64_t rows : stack.rows) {
    const int64_t numel = rows * stack.columns, rest = numel - group * kGroupNumel;
    if (group >= 0 && rest > 0)
      place = {first + group * kGroupNumel, rest < kGroupNumel ? rest : kGroupNumel};
    first += numel;
    group -= group_count(numel);
  }
  return place;
}

// Returns one element of the dequantized stack. This is the definition of the tuned kernels, and what runs
// in their place if the stack is padded.
STRAIN_ELEMENT float value_at(const Stack& stack, const uint8_t* packed, int64_t row, int64_t column,
                              const float* levels, const float* scale_levels) {
  const int64_t bytes = group_bytes(stack.quantization.nested);
  if (stack.repeats > 1) {
    const Stack one = stack.single();
    packed += row / one.total_rows() * one.total_groups() * bytes;
    row %= one.total_rows();
  }
  for (int i = 0; i < kMostStacked; ++i) {
    if (row >= 0 && row < stack.rows[i] && column < stack.columns) {
      const int64_t element = row * stack.columns + column, inside = element % kGroupNumel;
      const uint8_t* group = packed + element / kGroupNumel * bytes;
      const int code = inside % 2 == 0 ? group[inside / 2] >> 4 : group[inside / 2] & 15;
      return levels[code] * scale_of(group, inside / kBlockNumel, scale_levels);
    }
    row -= stack.padded_rows[i];
    packed += group_count(stack.rows[i] * stack.columns) * bytes;
  }
  return 0;
}

}  // namespace strain::four_bit
