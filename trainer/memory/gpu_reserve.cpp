#include "trainer/memory/gpu_reserve.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <c10/core/AllocatorConfig.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <algorithm>
#include <cmath>

#include "trainer/memory/margins.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/product.h"
#include "trainer/zero/slot.h"

namespace strain {
namespace {

using AllocatorConfig = c10::CachingAllocator::AcceleratorAllocatorConfig;

// Parses per_process_memory_fraction, because ATen's own accessor is in a library that strain loads at run
// time and does not link.
std::optional<double> allowed_fraction() {
  const c10::CachingAllocator::ConfigTokenizer words(AllocatorConfig::last_allocator_settings());
  for (size_t i = 0; i + 2 < words.size(); ++i) {
    if (words[i] == "per_process_memory_fraction") return words.toDouble(i + 2);
  }
  return std::nullopt;
}

// ATen allocates cuBLAS's workspaces at the first GEMMs and never frees them. This makes it do so now,
// because inside the segment they would cut it in two for good.
void allocate_workspaces(const at::TensorOptions& options) {
  const at::Tensor matrix = at::zeros({64, 64}, options);
  ops::product(matrix, matrix.t());
  ops::product(matrix, matrix.t(), matrix[0]);
}

// Returns the size of the segment. A tensor that finds no gap in it gets a new segment. If the GPU may not
// have space for that, the estimate's margin is added to the first segment, where it is of more use. If the
// estimate does not fit at all, the size is 0, which leaves the allocator free to release memory and retry.
int64_t segment_bytes(const MemoryNeeds& needs, int64_t allocatable_bytes) {
  const int64_t planned = needs.activation_bytes,
                spare = allocatable_bytes - needs.small_pool_bytes - planned;
  if (spare < 0) return 0;
  const int64_t usable = std::max<int64_t>(spare - late_allocation_bytes(/*on_gpu=*/true), 0);
  return usable >= planned ? planned : std::min(planned + usable, plus_margin(planned));
}

}  // namespace

std::optional<int64_t> allocatable_gpu_bytes(const Device& device) {
  const std::optional<int64_t> free = device.free_bytes();
  const std::optional<double> fraction = free ? allowed_fraction() : std::nullopt;
  if (!free || !fraction) return free;
  c10::DeviceAllocator& allocator = *c10::getDeviceAllocator(c10::kCUDA);
  const int64_t reserved =
      allocator.initialized()
          ? allocator.getDeviceStats(torch_device(device).index()).reserved_bytes.front().current
          : 0;
  const auto total = static_cast<double>(*free + device.used_bytes().value_or(0));
  return std::clamp<int64_t>(std::llround(*fraction * total) - reserved, 0, *free);
}

void reserve_for_activations(const Device& device, DType precision, const MemoryNeeds& needs) {
  if (!device.is_gpu() || AllocatorConfig::use_expandable_segments()) return;
  const at::TensorOptions options(torch_device(device));
  c10::DeviceAllocator& allocator = *c10::getDeviceAllocator(c10::kCUDA);
  allocator.emptyCache();
  allocate_workspaces(options.dtype(scalar_type_of(precision)));
  const int64_t bytes = segment_bytes(needs, allocatable_gpu_bytes(device).value_or(0));
  if (static_cast<size_t>(bytes) >= AllocatorConfig::max_split_size()) return;
  // The tensor is freed at once, and its segment stays in the allocator's cache. The statistics are reset so
  // that it does not count as a peak.
  at::empty({bytes}, options.dtype(at::kByte));
  allocator.resetPeakStats(options.device().index());
}

}  // namespace strain
