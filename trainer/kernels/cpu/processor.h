// The CPU's capabilities, and the parallel loops that run on this rank's threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace strain::cpu {

// Returns whether the CPU has bf16 dot-product instructions. Without them, a bf16 GEMM is emulated at a third
// of fp32's speed.
bool has_bf16_products();

// Returns whether the CPU has AVX-512 but is not Intel's. LibTorch uses MKL for fp32 GEMMs, and MKL runs its
// AVX-512 code only on Intel processors.
bool is_slow_under_mkl();

// The thread count applies to kernels called from any thread. It defaults to OpenMP's.
void set_thread_count(int threads);
int thread_count();

struct Chunk {
  int64_t index, begin, end;
};

constexpr int64_t chunk_count(int64_t total, int64_t chunk_size) {
  return (total + chunk_size - 1) / chunk_size;
}

// Returns how many rows give a thread enough work to outweigh the cost of scheduling it.
constexpr int64_t rows_per_chunk(int64_t width) { return std::max<int64_t>(4, (1 << 15) / width); }

// Splits [0, total) into chunks and runs them on the rank's threads. The split does not depend on the thread
// count, so neither does a sum of the chunks' results. `work` must not throw.
void for_each_chunk(int64_t total, int64_t chunk_size, const std::function<void(const Chunk&)>& work);

// Returns the sum of `work` over the same chunks, added in chunk order.
double sum_over_chunks(int64_t total, int64_t chunk_size, const std::function<double(const Chunk&)>& work);

}  // namespace strain::cpu
