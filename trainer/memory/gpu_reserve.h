// How strain works with ATen's caching allocator on a GPU.
//
// Left alone, that allocator takes a new segment from CUDA whenever no cached one is large enough, and never
// joins two segments. With batches of ever new lengths it soon holds the whole GPU. So strain hands it one
// segment for all activations before the first step. The allocator cuts tensors out of that segment and joins
// the pieces again, and after each pass the segment is whole.
//
// ATen's expandable segments have the same effect, but they need CUDA's virtual memory calls, which some
// vGPUs and drivers refuse. This way needs only cudaMalloc.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/device.h"
#include "trainer/memory/needs.h"

namespace strain {

// What ATen can still allocate: the GPU's free memory, within any per_process_memory_fraction that
// PYTORCH_ALLOC_CONF sets. Nothing on the host.
std::optional<int64_t> allocatable_gpu_bytes(const Device& device);

// Call it once all lasting buffers exist. It does nothing on the host, or where PYTORCH_ALLOC_CONF chooses
// another remedy: expandable segments, or a max_split_size_mb that forbids cutting the segment.
void reserve_for_activations(const Device& device, DType precision, const Needs& needs);

}  // namespace strain
