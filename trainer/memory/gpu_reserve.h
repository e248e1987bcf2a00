// Keeps ATen's caching allocator from fragmenting the GPU's memory.
//
// Left alone, that allocator takes a new segment from CUDA whenever no cached one is large enough, and it
// never merges two segments. When every batch has new lengths, it soon holds the whole GPU. So strain gives
// it one segment for all activations before the first step. The allocator cuts tensors out of that segment
// and merges the pieces again, so the segment is whole after each pass.
//
// ATen's expandable segments have the same effect, but they need CUDA's virtual memory calls, which some
// vGPUs and drivers refuse. One large segment needs only cudaMalloc.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/device.h"
#include "trainer/memory/needs.h"

namespace strain {

// Returns how many bytes ATen can still allocate. That is the GPU's free memory, capped by any
// per_process_memory_fraction in PYTORCH_ALLOC_CONF. Returns nullopt if the device is the CPU.
std::optional<int64_t> allocatable_gpu_bytes(const Device& device);

// Reserves that segment. Call it after all long-lived buffers have been allocated. It does nothing on the
// CPU, or if PYTORCH_ALLOC_CONF asks for expandable segments or has a max_split_size_mb that forbids cutting
// up the segment.
void reserve_for_activations(const Device& device, DType precision, const MemoryNeeds& needs);

}  // namespace strain
