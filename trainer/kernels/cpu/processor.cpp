#include "trainer/kernels/cpu/processor.h"

#include <sys/auxv.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

// This is declared here because each compiler ships its own omp.h, and the linter may have none.
extern "C" int omp_get_max_threads();

namespace strain::cpu {
namespace {

// OpenMP's setting applies only to the thread that sets it, but the optimizer calls kernels from a worker
// thread.
std::atomic<int> threads_to_use = omp_get_max_threads();

}  // namespace

bool has_bf16_products() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__)
  return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#else
  return false;
#endif
}

bool is_slow_under_mkl() {
#if defined(__x86_64__)
  return !__builtin_cpu_is("intel") && __builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

void set_thread_count(int threads) { threads_to_use = threads; }

int thread_count() { return threads_to_use; }

void for_each_chunk(int64_t total, int64_t chunk_size, const std::function<void(const Chunk&)>& work) {
  const int64_t chunks = chunk_count(total, chunk_size);
  const int threads = thread_count();
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (chunks > 1 && threads > 1)
  for (int64_t index = 0; index < chunks; ++index) {
    work({index, index * chunk_size, std::min(total, (index + 1) * chunk_size)});
  }
}

double sum_over_chunks(int64_t total, int64_t chunk_size, const std::function<double(const Chunk&)>& work) {
  std::vector<double> parts(chunk_count(total, chunk_size));
  for_each_chunk(total, chunk_size, [&](const Chunk& chunk) { parts[chunk.index] = work(chunk); });
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

}  // namespace strain::cpu
