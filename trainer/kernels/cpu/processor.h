// The cores that this rank computes on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace strain::cpu {

// Without bf16 dot-product instructions, a bf16 matrix product is emulated at a third of fp32's speed.
bool has_bf16_products();

// MKL, which LibTorch takes for fp32 products, keeps its AVX-512 code for Intel's processors.
bool is_slow_under_mkl();

// For the kernels called from any thread. The default is OpenMP's.
void set_thread_count(int threads);
int thread_count();

struct Chunk {
  int64_t index, begin, end;
};

constexpr int64_t chunk_count(int64_t total, int64_t chunk_size) {
  return (total + chunk_size - 1) / chunk_size;
}

// How many rows make a chunk that is worth a thread's while.
constexpr int64_t rows_per_chunk(int64_t width) { return std::max<int64_t>(4, (1 << 15) / width); }

// Cuts [0, total) into chunks and runs them on the rank's threads. The cuts do not depend on the thread
// count, so neither does a sum of the chunks' results. `work` must not throw.
void for_each_chunk(int64_t total, int64_t chunk_size, const std::function<void(const Chunk&)>& work);

// The sum of `work` over those chunks, in their order.
double sum_over_chunks(int64_t total, int64_t chunk_size, const std::function<double(const Chunk&)>& work);

}  // namespace strain::cpu
