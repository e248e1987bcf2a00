#include "trainer/kernels/cpu/dequantize.h"

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/dequantize.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

using four_bit::kBlockCodeBytes;
using four_bit::kBlockNumel;

#if HWY_TARGET == HWY_SCALAR

template <class T>
HWY_INLINE void look_up_block(const T* table, const uint8_t* codes, T* out) {
  for (int64_t i = 0; i < kBlockCodeBytes; ++i) {
    out[2 * i] = table[codes[i] >> 4];
    out[2 * i + 1] = table[codes[i] & 15];
  }
}

#else

// A byte shuffle looks 16 codes up at once in a table of 16 bytes. So the table is split into one register
// for each byte of a T, and the store interleaves the results again.
template <class T>
HWY_INLINE void look_up_block(const T* table, const uint8_t* codes, T* out) {
  const hn::Full128<uint8_t> d;
  hn::Vec<decltype(d)> a, b, c, e;
  if constexpr (sizeof(T) == 2) {
    hn::LoadInterleaved2(d, reinterpret_cast<const uint8_t*>(table), a, b);
  } else {
    hn::LoadInterleaved4(d, reinterpret_cast<const uint8_t*>(table), a, b, c, e);
  }
  const auto write = [&](auto indices, T* values) STRAIN_LOOP {
    const auto look_up = [&](auto bytes) STRAIN_LOOP { return hn::TableLookupBytes(bytes, indices); };
    auto* to = reinterpret_cast<uint8_t*>(values);
    if constexpr (sizeof(T) == 2) {
      hn::StoreInterleaved2(look_up(a), look_up(b), d, to);
    } else {
      hn::StoreInterleaved4(look_up(a), look_up(b), look_up(c), look_up(e), d, to);
    }
  };
#pragma GCC unroll 2
  for (int64_t i = 0; i < kBlockCodeBytes; i += 16) {
    const auto pairs = hn::LoadU(d, codes + i);
    const auto firsts = hn::ShiftRight<4>(pairs), seconds = hn::And(pairs, hn::Set(d, 15));
    write(hn::InterleaveLower(d, firsts, seconds), out + 2 * i);
    write(hn::InterleaveUpper(d, firsts, seconds), out + 2 * i + 16);
  }
}

#endif

// A block has only 16 different values. Scaling and rounding those takes a quarter of the work of doing so
// for each element.
template <class T>
void dequantize_typed(const uint8_t* group, int64_t numel, const float* levels, const float* scale_levels,
                      T* out) {
  T tables[four_bit::kGroupBlocks][16];
  const int64_t whole = numel / kBlockNumel;
  for (int64_t block = 0; block < chunk_count(numel, kBlockNumel); ++block) {
    const Vector scale = splat(four_bit::scale_of(group, block, scale_levels));
    for (int64_t i = 0; i < 16; i += lanes()) store(hn::Mul(load(levels + i), scale), tables[block] + i);
  }
  for (int64_t block = 0; block < whole; ++block)
    look_up_block(tables[block], group + block * kBlockCodeBytes, out + block * kBlockNumel);
  if (numel % kBlockNumel == 0) return;
  T last[kBlockNumel];
  look_up_block(tables[whole], group + whole * kBlockCodeBytes, last);
  std::copy_n(last, numel % kBlockNumel, out + whole * kBlockNumel);
}

void dequantize_group(const uint8_t* group, four_bit::GroupPlace place, const float* levels,
                      const float* scale_levels, DType dtype, void* out) {
  with_type(dtype, [&]<class T>(T) {
    dequantize_typed(group, place.numel, levels, scale_levels, static_cast<T*>(out) + place.first);
  });
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {

HWY_EXPORT(dequantize_group);

void dequantize(const four_bit::Stack& stack, const uint8_t* packed, DType dtype, void* out) {
  static constexpr four_bit::Levels<256> kScaleLevels = four_bit::nested_levels();
  const four_bit::Levels<16> levels = four_bit::levels_of(stack.quantization.type);
  const float* scale_levels = stack.quantization.nested ? kScaleLevels.of : nullptr;
  if (stack.is_padded()) {
    const int64_t width = stack.padded_columns;
    return for_each_chunk(stack.total_rows() * width, four_bit::kGroupNumel, [&](const Chunk& chunk) {
      with_type(dtype, [&]<class T>(T) {
        for (int64_t i = chunk.begin; i < chunk.end; ++i) {
          narrow(value_at(stack, packed, i / width, i % width, levels.of, scale_levels),
                 static_cast<T*>(out)[i]);
        }
      });
    });
  }
  constexpr int64_t kChunkGroups = 8;
  const int64_t bytes = four_bit::group_bytes(stack.quantization.nested);
  for_each_chunk(stack.total_groups(), kChunkGroups, [&](const Chunk& chunk) {
    const auto kernel = HWY_DYNAMIC_DISPATCH(dequantize_group);
    for (int64_t group = chunk.begin; group < chunk.end; ++group)
      kernel(packed + group * bytes, place_of(stack, group), levels.of, scale_levels, dtype, out);
  });
}

}  // namespace strain::cpu
#endif
