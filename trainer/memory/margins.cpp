#include "trainer/memory/margins.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/nccl/buffers.h"

namespace strain {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kGiB = 1 << 30;

// These allow for the program and its libraries, and for the CUDA context with its kernels' code.
constexpr int64_t kCpuProcessBytes = 256 * kMiB;
constexpr int64_t kGpuProcessBytes = 2 * kGiB;
constexpr int64_t kGpuContextBytes = kGiB;

// These allow for what is allocated after the memory check. On a GPU that is cuBLAS's workspace and the code
// of kernels that load at their first use. On the CPU it is the stacks and buffers of threads.
constexpr int64_t kLateGpuBytes = 256 * kMiB;
constexpr int64_t kLateCpuBytes = 32 * kMiB;

// The estimate is accurate to within 1/10.
constexpr int64_t kMarginDivisor = 10;

int64_t process_bytes(bool on_gpu) { return on_gpu ? kGpuProcessBytes : kCpuProcessBytes; }

int64_t gpu_allowance_bytes(const Scenario& scenario) {
  return kGpuContextBytes + nccl_buffer_bytes(scenario.ranks, scenario.settings.zero.shard_size.has_value());
}

}  // namespace

int64_t gpu_bytes(const MemoryNeeds& needs, const Scenario& scenario) {
  // Frozen weights may be most of the memory, and their size is exact.
  return needs.frozen_bytes + plus_margin(needs.device_bytes() - needs.frozen_bytes) +
         gpu_allowance_bytes(scenario);
}

int64_t node_bytes(const MemoryNeeds& needs, bool on_gpu, int node_ranks) {
  const int64_t rank_bytes = plus_margin(resident_bytes(needs, on_gpu)) + process_bytes(on_gpu);
  return std::min(rank_bytes, INT64_MAX / node_ranks) * node_ranks;
}

bool fits_sizes(const MemoryNeeds& needs, const Scenario& scenario, const MemorySizes& sizes) {
  const bool on_gpu = scenario.backend.on_gpu;
  return node_bytes(needs, on_gpu, /*node_ranks=*/1) <= sizes.host_bytes &&
         (!on_gpu || gpu_bytes(needs, scenario) <= sizes.gpu_bytes);
}

int64_t usable_host_bytes(const MemorySizes& sizes, bool on_gpu) {
  return minus_margin(sizes.host_bytes - process_bytes(on_gpu));
}

bool fits_with_margin(const MemoryNeeds& needs, bool on_gpu, const AvailableMemory& available) {
  return needs.activation_bytes <= safe_pass_bytes(needs, on_gpu, available);
}

int64_t plus_margin(int64_t bytes) { return bytes + bytes / kMarginDivisor; }

int64_t minus_margin(int64_t free_bytes) { return free_bytes / (kMarginDivisor + 1) * kMarginDivisor; }

int64_t safe_pass_bytes(const MemoryNeeds& needs, bool on_gpu, const AvailableMemory& available) {
  const int64_t for_device = on_gpu ? available.gpu_bytes : available.host_bytes - needs.host_bytes;
  return minus_margin(for_device - needs.state_bytes - needs.small_pool_bytes -
                      late_allocation_bytes(on_gpu));
}

int64_t late_allocation_bytes(bool on_gpu) { return on_gpu ? kLateGpuBytes : kLateCpuBytes; }

std::string mem_option(int64_t bytes) {
  const auto count = [&](int64_t unit) { return (bytes - 1) / unit + 1; };
  return bytes < 8 * kGiB ? fmt::format("{}M", count(100 * kMiB) * 100) : fmt::format("{}G", count(kGiB));
}

}  // namespace strain
